// Has dnf simulate, download or carry out one transaction.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../../../../../libs/base/files.js";
import { type Argv, type Finished, type RunOptions, tryRun } from "../../../../../../libs/base/programs.js";
import type { ProxyEnvironment } from "../../host/installed-packages.js";
import { DOWNLOAD_TIMEOUT_MS, managerError, REFRESH_TIMEOUT_MS } from "../../host/package-manager.js";
import type { Effect } from "../../host/package-transaction.js";
import { dnfCommand, requireUnlocked, withoutLocking } from "./commands.js";
import { type FailedScriptlets, namesWithFailedScriptlets } from "./failed-scriptlets.js";
import type { Job } from "./job.js";
import { installedRpms, nameOf } from "./rpms.js";
import { hasTable, parseEffects } from "./transaction-table.js";
import { setLocks, withoutLocks } from "./version-locks.js";

/** Downloading and installing use the same lists as the simulation, however soon a repository wants them renewed. */
const SAME_LISTS = "--setopt=*.metadata_expire=-1";

/** Matches progress lines, and advice about options that a profile cannot pass. */
const NOISE =
  /^(\[\d+\/\d+\] .*|.*\d% \|.*|You can try to add.*| {2}--\w.*|\(try to add .*|.*epositories( loaded\.|:))\n/gm;

/** Builds the command, which may need a file in `folder`. `--allowerasing` turns a conflict into a removal to judge. */
async function commandOf(
  { version, actions, options }: Job,
  extraOptions: readonly string[],
  folder: string,
): Promise<Argv> {
  const [only] = actions;
  if (only && actions.length === 1) {
    const erasing = only.verb === "remove" ? [] : ["--allowerasing"];
    return dnfCommand(version, [only.verb, ...erasing, ...options, ...extraOptions, ...only.words]);
  }
  if (version === 5) {
    const items = actions.flatMap(({ verb, words }) => [`--action=${verb}`, ...words]);
    return dnfCommand(version, ["do", "--allowerasing", ...options, ...extraOptions, ...items]);
  }
  // The script leaves out `run`, which would hide failures. At the script's end, dnf runs the transaction as usual.
  const script = join(folder, "script");
  await writeFile(script, actions.map(({ verb, words }) => `${verb} ${words.join(" ")}\n`).join(""));
  return dnfCommand(version, ["shell", "--allowerasing", ...options, ...extraOptions, script]);
}

/** Runs dnf for a job. The locks in `hiddenLocks` are hidden from this run, and stay on the host. */
function runJob(
  job: Job,
  extraOptions: readonly string[],
  hiddenLocks: readonly string[],
  options: RunOptions,
): Promise<Finished> {
  return withScratch(async (folder) => {
    const command = await commandOf(job, extraOptions, folder);
    return withoutLocks(job.version, hiddenLocks, command, (argv) => tryRun(argv, options));
  });
}

function failureOf({ stdout, stderr }: Finished): Promise<Error> {
  return managerError("dnf", { stdout, stderr: stderr.replace(NOISE, "") });
}

export async function simulateJob(job: Job): Promise<Effect[]> {
  if (job.actions.length === 0) return [];
  const extraOptions = ["--assumeno", "--cacheonly", ...withoutLocking(job.version)];
  // dnf prints the transaction, takes the answer no, and exits with 1.
  const finished = await runJob(job, extraOptions, job.liftedLocks, { timeoutMs: REFRESH_TIMEOUT_MS });
  if (finished.code !== 0 && !hasTable(finished.stdout)) throw await failureOf(finished);
  const effects = parseEffects(finished.stdout, job.installed);

  // Unless the host sets `best`, dnf skips an upgrade that it cannot solve, and still reports success.
  const isDone = (name: string, version: string): boolean =>
    job.installed.get(name)?.version === version || effects.some((effect) => effect.name === name);
  if (!job.upgrades.every(({ name, version }) => isDone(name, version))) throw await failureOf(finished);
  return effects;
}

export async function downloadJob(job: Job, proxy: ProxyEnvironment): Promise<void> {
  if (job.actions.every(({ verb }) => verb === "remove")) return;
  const extraOptions = ["--assumeyes", "--quiet", "--downloadonly", SAME_LISTS];
  const finished = await runJob(job, extraOptions, job.liftedLocks, { env: proxy, timeoutMs: DOWNLOAD_TIMEOUT_MS });
  if (finished.code !== 0) throw await failureOf(finished);
}

/** Runs the transaction. The locks in its way are lifted for the run, and put back on the packages that remain. */
export async function carryOutJob(
  job: Job,
  effects: readonly Effect[],
  scriptlets: FailedScriptlets,
  proxy: ProxyEnvironment,
): Promise<void> {
  const { version, liftedLocks } = job;
  if (job.actions.length === 0) return;
  await requireUnlocked(version);
  await setLocks(version, liftedLocks, false);
  try {
    const finished = await runJob(job, ["--assumeyes", "--quiet", SAME_LISTS], [], { env: proxy });
    const arriving = effects.flatMap(({ name, to }) => (to === "" ? [] : nameOf(name)));
    const failed = namesWithFailedScriptlets(finished.stderr).filter((name) => arriving.includes(name));
    await scriptlets.record(failed, finished.code === 0 ? arriving : []);
    // dnf 4 exits with 0 even after a scriptlet has failed.
    if (finished.code !== 0 || failed.length > 0) throw await failureOf(finished);
  } finally {
    const remaining = liftedLocks.length > 0 ? [...(await installedRpms()).values()] : [];
    const stillThere = liftedLocks.filter((name) => remaining.some((rpm) => rpm.name === name));
    await setLocks(version, stillThere, true);
  }
}
