import { messageOf } from "../../../libs/base/errors.js";
import { findProgram, run, tryRun } from "../../../libs/base/programs.js";
import {
  basicObstacle,
  missingPackages,
  obstacleToLocalHosts,
} from "../../../services/provisioner/providers/local/requirements.js";
import { canAsk, confirm, tell } from "../../output/terminal.js";

async function install(packages: readonly string[]): Promise<string | undefined> {
  tell(`Real hosts need these system packages: ${packages.join(", ")}.`);
  if (!findProgram("apt-get")) return `this machine has no apt to install ${packages.join(", ")} with`;
  if (canAsk() && !(await confirm("Install them with apt-get?")))
    return "the packages for real hosts were not installed";
  tell("Installing them with apt-get.");
  const options = { env: { DEBIAN_FRONTEND: "noninteractive" } };
  // One dead third-party source fails the update, though the lists that matter have arrived.
  await tryRun(["apt-get", "update"], options);
  return run(
    ["apt-get", "install", "--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=120", ...packages],
    options,
  ).then(
    () => undefined,
    (error: unknown) => `the packages for real hosts could not be installed: ${messageOf(error)}`,
  );
}

/** Installs what real hosts need, if it may. Resolves to why they cannot boot here, if they cannot. */
export async function prepareForRealHosts(dataDir: string): Promise<string | undefined> {
  const missing = missingPackages();
  return basicObstacle() ?? (missing.length > 0 ? await install(missing) : undefined) ?? obstacleToLocalHosts(dataDir);
}
