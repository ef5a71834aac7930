import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { cacheDir } from "../../libs/base/folders.js";
import { findProgram, isExecutable, run } from "../../libs/base/programs.js";
import { scratch } from "./basics.js";

/** A program from conda-forge, or from the PATH unless a package and version are named. Resolves to `{ path }` or `{ obstacle }`. */
export async function condaTool(name, pinned) {
  const prefix = join(cacheDir(), "test-tools", pinned ?? name);
  const path = (!pinned && findProgram(name)) || join(prefix, "bin", name);
  if (isExecutable(path)) return { path };
  if (!findProgram("micromamba"))
    return { obstacle: `${name} is not installed, and there is no micromamba to fetch it with` };
  await run([
    "micromamba",
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--channel",
    "conda-forge",
    pinned ?? name,
  ]);
  return { path };
}

/** A program from the PATH, or else unpacked from Debian's package, so that its service is never installed. */
export async function debianTool(name, from) {
  const folder = join(cacheDir(), "test-tools", `debian-${from}`);
  const path = findProgram(name) ?? join(folder, "usr/bin", name);
  if (isExecutable(path)) return { path };
  if (!findProgram("apt-get")) return { obstacle: `${name} is not installed, and there is no apt to fetch it with` };
  const cwd = scratch();
  await run(["apt-get", "download", from], { cwd }).catch(async () => {
    await run(["apt-get", "update"]);
    await run(["apt-get", "download", from], { cwd });
  });
  mkdirSync(folder, { recursive: true });
  await run(["dpkg", "--extract", readdirSync(cwd)[0], folder], { cwd });
  return { path };
}

/** Installs a program that only tests need. Resolves to why it cannot, if it cannot. */
export async function installProgram(program, debianPackage) {
  if (findProgram(program)) return undefined;
  if (process.getuid() !== 0 || !findProgram("apt-get")) return `${program} is not installed; install ${debianPackage}`;
  const options = ["--yes", "--no-install-recommends", "-oDPkg::Lock::Timeout=120"];
  await run(["apt-get", "update"]).catch(() => {});
  await run(["apt-get", "install", ...options, debianPackage], { env: { DEBIAN_FRONTEND: "noninteractive" } });
}
