import { readdirSync } from "node:fs";
import { join } from "node:path";
import { prepareForRealHosts } from "../../cli/commands/demo/system-packages.js";
import { findProgram, run, tryRun } from "../../libs/base/programs.js";
import { scratch } from "./basics.js";
import { cached, condaEnvironment, inTurn } from "./tool-cache.js";

/** A program from conda-forge, or from the PATH unless a package and version are named. Resolves to `{ path }` or `{ obstacle }`. */
export async function condaTool(name, pinned) {
  const installed = !pinned && findProgram(name);
  if (installed) return { path: installed };
  if (!findProgram("micromamba"))
    return { obstacle: `${name} is not installed, and there is no micromamba to fetch it with` };
  const from = pinned ?? name;
  return { path: join(await condaEnvironment(from, [from]), "bin", name) };
}

/** A program from the PATH, or else unpacked from Debian's package, so that its service is never installed. */
export async function debianTool(name, from) {
  const installed = findProgram(name);
  if (installed) return { path: installed };
  if (!findProgram("apt-get")) return { obstacle: `${name} is not installed, and there is no apt to fetch it with` };
  return { path: join(await unpackPackages([from]), "usr/bin", name) };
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
  return inTurn("apt", () => prepareForRealHosts(dataDir));
}

/** An update fails at once while another holds the lists, and leaves its caller with none. So tests take turns. */
function withFreshLists(work) {
  return inTurn("apt", async () => {
    // One dead third-party source fails the update, though the lists that matter have arrived.
    await tryRun(["apt-get", "update"]);
    return work();
  });
}
