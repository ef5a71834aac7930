import { type NodePlatform, upgradeObstacles } from "../../../libs/model/kubernetes/support.js";

const PREFERRED_VERSION = "1.35.5";
/** This version is of the last minor release that runs on cgroup v1 and supports Debian 12's containerd. */
const FALLBACK_VERSION = "1.34.3";

/**
 * Returns the containerd version that a Debian release installs. It is empty for later releases, which are new enough.
 */
export function containerdVersionOf(debianCodename: string): string {
  return debianCodename === "bookworm" ? "1.6.20" : "";
}

/** Chooses a Kubernetes version that the platform can run. If that is not the preferred one, `note` says why. */
export function chooseVersion(platform: NodePlatform): Readonly<{ version: string; note?: string }> {
  const [obstacle] = upgradeObstacles(PREFERRED_VERSION, platform);
  if (obstacle === undefined) return { version: PREFERRED_VERSION };
  return { version: FALLBACK_VERSION, note: `${obstacle.cause}, so the demo uses ${FALLBACK_VERSION}.` };
}
