import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../../libs/base/errors.js";
import { isRoot } from "../../../../libs/base/folders.js";
import { findProgram, run } from "../../../../libs/base/programs.js";
import { cgroupObstacle } from "./cgroups.js";

const PACKAGE_OF_PROGRAM = {
  "systemd-nspawn": "systemd-container",
  mmdebstrap: "mmdebstrap",
  ip: "iproute2",
  mount: "mount",
  nsenter: "util-linux",
  unshare: "util-linux",
};

/** Returns the Debian packages that real hosts need and this machine lacks. */
export function missingPackages(): string[] {
  const missing = Object.entries(PACKAGE_OF_PROGRAM).filter(([program]) => !findProgram(program));
  return [...new Set(missing.map(([, packageName]) => packageName))];
}

/** Returns why this machine cannot run real hosts, if the cause is one that no package can cure. */
export function basicObstacle(): string | undefined {
  if (process.platform !== "linux") return "real hosts need Linux, and this is not Linux";
  return isRoot() ? undefined : "real hosts need root, and oakum is not running as root";
}

/** Tries what hosts need of the kernel and of the folder's file system, in namespaces that end at once. */
async function probeKernel(folder: string): Promise<string | undefined> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const scratch = await mkdtemp(join(folder, "probeKernel-"));
  let need = "network namespaces and bridges, which are refused here (is this a container?)";
  try {
    await run(["unshare", "--net", "ip", "link", "add", "br0", "type", "bridge"]);
    need = "an overlay mount in the data folder; choose one on ext4, xfs or btrfs";
    for (const name of ["lower", "upper", "work", "root"]) await mkdir(join(scratch, name));
    const options = "lowerdir=lower,upperdir=upper,workdir=work";
    await run(["unshare", "--mount", "mount", "-t", "overlay", "-o", options, "overlay", "root"], { cwd: scratch });
    return undefined;
  } catch (error) {
    return `real hosts need ${need}: ${messageOf(error)}`;
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Why hosts cannot boot on this machine with their files under `folder`, if they cannot. */
export async function obstacleToLocalHosts(folder: string): Promise<string | undefined> {
  const obstacle = basicObstacle();
  if (obstacle) return obstacle;
  const missing = missingPackages();
  if (missing.length > 0) return `real hosts need more packages; run \`apt-get install ${missing.join(" ")}\``;
  return (await probeKernel(folder)) ?? (await cgroupObstacle());
}
