// Finds, fetches or installs the programs that tests in test/interop and test/hosts need.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { prepareForRealHosts } from "../../cli/commands/demo/system-packages.js";
import { findProgram, run, tryRun } from "../../libs/base/programs.js";
import { scratch } from "./scratch.js";
import { cached, condaEnvironment, withToolLock } from "./tool-cache.js";

/**
 * Finds a program on the PATH, or else fetches it from conda-forge. With `pinned`, a package and perhaps its version,
 * it is always fetched. Resolves to `{ path }` or `{ obstacle }`.
 */
export async function condaTool(name, pinned) {
  const installed = !pinned && findProgram(name);
  if (installed) return { path: installed };
  if (!findProgram("micromamba"))
    return { obstacle: `${name} is not installed, and there is no micromamba to fetch it with` };
  const condaPackage = pinned ?? name;
  return { path: join(await condaEnvironment(condaPackage, [condaPackage]), "bin", name) };
}

/** Like `condaTool`, but from a Debian package. That is only unpacked, so that its service is never installed. */
export async function debianTool(name, debianPackage) {
  const installed = findProgram(name);
  if (installed) return { path: installed };
  if (!findProgram("apt-get")) return { obstacle: `${name} is not installed, and there is no apt to fetch it with` };
  return { path: join(await unpackPackages([debianPackage]), "usr/bin", name) };
}

/** Resolves to a folder in the cache with the files of these packages of the machine's release. */
export function unpackPackages(packages) {
  return cached(`debian-${packages[0]}`, async (draft) => {
    const cwd = scratch();
    await withFreshLists(() => run(["apt-get", "download", ...packages], { cwd }));
    for (const file of readdirSync(cwd)) await run(["dpkg", "--extract", file, draft], { cwd });
  });
}

/** Installs a program that only tests need. Resolves to why it cannot, if it cannot. */
export async function installProgram(program, debianPackage) {
  if (findProgram(program)) return undefined;
  if (process.getuid() !== 0 || !findProgram("apt-get")) return `${program} is not installed; install ${debianPackage}`;
  await installPackages([debianPackage]);
}

export function installPackages(packages) {
  const options = ["--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=120"];
  const env = { DEBIAN_FRONTEND: "noninteractive" };
  return withFreshLists(() => run(["apt-get", "install", ...options, ...packages], { env }));
}

/** Installs what real hosts need, as the demo does. Resolves to why they cannot boot here, if they cannot. */
export function installForRealHosts(dataDir) {
  return withToolLock("apt", () => prepareForRealHosts(dataDir));
}

/**
 * Tests take turns here, because an update fails at once while another one runs, and leaves its caller with no lists.
 */
function withFreshLists(work) {
  return withToolLock("apt", async () => {
    // One dead third-party source fails the update, though the lists that matter have arrived.
    await tryRun(["apt-get", "update"]);
    return work();
  });
}
