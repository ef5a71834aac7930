import { existsSync } from "node:fs";
import { copyFile, mkdir, rename, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { AGENT_PATHS } from "../../../../libs/agent-package/layout.js";
import { inspectNode, OWN_NODE } from "../../../../libs/agent-package/portable-node.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { withLock } from "../../../../libs/base/file-lock.js";
import { cacheDir } from "../../../../libs/base/folders.js";
import { findProgram, run } from "../../../../libs/base/programs.js";
import { debianSources, type ReleaseSources } from "../../../../libs/debian/sources.js";

/** The folder of a Debian root, and the suites from which its hosts install packages. */
export type BaseImage = Readonly<{ folder: string; codenames: readonly string[] }>;

const NODE_IN_IMAGE = AGENT_PATHS.node;

const PACKAGES = [
  "systemd",
  "systemd-sysv",
  "dbus",
  "iproute2",
  "nftables",
  "procps",
  "ca-certificates",
  // Every installed Debian has these two, but from 13 on nothing in so small a root depends on them.
  "passwd",
  "login",
];
const MASKED_UNITS = [
  // It would change the machine's own table of binary formats.
  "systemd-binfmt.service",
  "console-getty.service",
  "apt-daily.timer",
  "apt-daily-upgrade.timer",
];

/** mmdebstrap ignores this machine's apt settings, so its proxy has to be passed on. */
async function proxyOptions(): Promise<string[]> {
  const settings = findProgram("apt-config")
    ? await run(["apt-config", "dump", "Acquire::http", "Acquire::https"])
    : "";
  const proxyLines = settings.split("\n").filter((line) => /^Acquire::https?::Proxy/.test(line));
  return proxyLines.map((line) => `--aptopt=${line}`);
}

/** Runs mmdebstrap, which makes a minimal Debian root with what hosts and this Node need. */
async function bootstrap(draft: string, sources: ReleaseSources, signal: AbortSignal): Promise<void> {
  const { dependencies } = await inspectNode(OWN_NODE);
  const packages = [...PACKAGES, ...dependencies.deb.map((dependency) => dependency.replace(/ .*/, ""))];
  await rm(draft, { recursive: true, force: true });

  // It runs in its own namespaces and dies with this process, so that no mount or child survives even `kill -9`.
  const contained = ["--pdeathsig=KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const options = ["--mode=root", "--variant=apt", `--include=${packages.join(",")}`, ...(await proxyOptions())];
  await run(["setpriv", ...contained, "mmdebstrap", ...options, sources[0].codename, draft, "-"], {
    input: sources.map(({ url, codename }) => `deb ${url} ${codename} main\n`).join(""),
    signal,
    killSignal: "SIGKILL",
  });
}

/** Nothing of this machine's identity, resolver or package sources may reach a host. */
async function removeMachineSettings(draft: string): Promise<void> {
  for (const file of ["etc/machine-id", "etc/resolv.conf", "etc/hostname", "etc/apt/sources.list"]) {
    await rm(join(draft, file), { force: true });
    await writeFile(join(draft, file), "");
  }
  for (const file of ["etc/apt/apt.conf.d/99mmdebstrap", "var/lib/dbus/machine-id"])
    await rm(join(draft, file), { force: true });
}

async function maskUnits(draft: string): Promise<void> {
  for (const unit of MASKED_UNITS) await symlink("/dev/null", join(draft, "etc/systemd/system", unit));
}

/** Copies this process's own Node into the root, for the agent, and checks that it runs there. */
async function installNode(draft: string): Promise<void> {
  await mkdir(join(draft, NODE_IN_IMAGE, ".."), { recursive: true });
  await copyFile(OWN_NODE, join(draft, NODE_IN_IMAGE));
  await run(["chroot", draft, NODE_IN_IMAGE, "--eval", "0"]).catch((error: unknown) => {
    throw new Error(
      `this Node does not run inside a host (${messageOf(error)}); use a build for Linux from nodejs.org`,
    );
  });
}

/**
 * Resolves to the root that all hosts of one release of Debian share read-only. It is built once, and never changes
 * afterwards.
 */
export async function ensureBaseImage(signal: AbortSignal, codename?: string): Promise<BaseImage> {
  const sources = await debianSources(signal, codename);
  const release = sources[0].codename;
  const codenames = sources.map((source) => source.codename);
  const parent = join(cacheDir(), "images");
  const digest = digestOf([PACKAGES, MASKED_UNITS, NODE_IN_IMAGE, process.version]);
  const folder = join(parent, `${release}-${digest.slice(0, 8)}`);
  const draft = join(parent, `${release}.draft`);

  await mkdir(parent, { recursive: true });
  await withLock(join(parent, `${release}.lock`), signal, async () => {
    if (existsSync(folder)) return;
    await bootstrap(draft, sources, signal);
    await removeMachineSettings(draft);
    await maskUnits(draft);
    await installNode(draft);
    await rename(draft, folder);
  });
  return { folder, codenames };
}
