import { messageOf } from "../../../libs/base/errors.js";
import { findProgram, run, tryRun } from "../../../libs/base/programs.js";
import {
  basicObstacle,
  missingPackages,
  obstacleToLocalHosts,
} from "../../../services/provisioner/providers/local/requirements.js";
import { canAsk, confirm } from "../../output/prompts.js";
import { printNote } from "../../output/terminal.js";

/**
 * Installs packages with apt, asking first if there is a terminal. Resolves to the reason if they were not installed.
 */
async function installPackages(packages: readonly string[]): Promise<string | undefined> {
  printNote(`Real hosts need these system packages: ${packages.join(", ")}.`);
  if (!findProgram("apt-get")) return `this machine has no apt to install ${packages.join(", ")} with`;
  if (canAsk() && !(await confirm("Install them with apt-get?")))
    return "the packages for real hosts were not installed";

  printNote("Installing them with apt-get.");
  const options = { env: { DEBIAN_FRONTEND: "noninteractive" } };
  // A failed update is ignored. One dead third-party source makes it fail even though the lists that matter have
  // arrived.
  await tryRun(["apt-get", "update"], options);
  try {
    await run(
      ["apt-get", "install", "--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=120", ...packages],
      options,
    );
    return undefined;
  } catch (error) {
    return `the packages for real hosts could not be installed: ${messageOf(error)}`;
  }
}

/** Installs the packages that real hosts need. Resolves to the reason why they cannot boot here, if there is one. */
export async function prepareForRealHosts(dataDir: string): Promise<string | undefined> {
  const missing = missingPackages();
  const obstacle = basicObstacle();
  if (obstacle !== undefined) return obstacle;

  const installFailure = missing.length > 0 ? await installPackages(missing) : undefined;
  return installFailure ?? obstacleToLocalHosts(dataDir);
}
