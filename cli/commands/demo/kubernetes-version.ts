import { type NodePlatform, upgradeObstacles } from "../../../libs/model/kubernetes/support.js";

const USUAL = "1.35.5";
/** Of the last minor that runs on cgroup v1, and that supports Debian 12's containerd. */
const FALLBACK = "1.34.3";

/** What the hosts of a release of Debian install. Later releases are new enough. */
export const containerdOf = (codename: string): string => (codename === "bookworm" ? "1.6.20" : "");

/** `note` says why it is not the usual version. */
export function chooseVersion(platform: NodePlatform): Readonly<{ version: string; note?: string }> {
  const [obstacle] = upgradeObstacles(USUAL, platform);
  return obstacle
    ? { version: FALLBACK, note: `${obstacle.cause}, so the demo uses ${FALLBACK}.` }
    : { version: USUAL };
}
