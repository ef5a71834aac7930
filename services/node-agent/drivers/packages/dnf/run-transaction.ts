// Has dnf simulate, download or carry out one transaction.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../../../../libs/base/files.js";
import { type Argv, type Finished, type RunOptions, tryRun } from "../../../../../libs/base/programs.js";
import { DOWNLOAD_TIMEOUT_MS, type Environment, managerError, REFRESH_TIMEOUT_MS } from "../manager.js";
import type { Effect, Transaction } from "../transaction.js";
import { type DnfVersion, dnfCommand, requireUnlocked, withKubernetes } from "./commands.js";
import type { Lists } from "./lists.js";
import { installArguments } from "./names.js";
import { installedRpms, NATIVE_ARCH, nameOf, type Rpm } from "./rpms.js";
import { hasTable, parseEffects } from "./transaction-table.js";
import { lockedNames, setLocks, withoutLocks } from "./version-locks.js";

type Action = Readonly<{ verb: "install" | "upgrade" | "remove"; words: readonly string[] }>;

/** A transaction in dnf's terms. `liftedLocks` are the locks that would stand in its way. */
export type Job = Readonly<{
  version: DnfVersion;
  transaction: Transaction;
  installed: ReadonlyMap<string, Rpm>;
  actions: readonly Action[];
  options: readonly string[];
  liftedLocks: readonly string[];
}>;

/** Downloading and installing go by the lists that the simulation had, however soon a repository wants them renewed. */
const SAME_LISTS = "--setopt=*.metadata_expire=-1";

/** Progress, and advice about options that a profile cannot pass. */
const NOISE =
  /^(\[\d+\/\d+\] .*|.*\d% \|.*|You can try to add.*| {2}--\w.*|\(try to add .*|.*epositories( loaded\.|:))\n/gm;
/** dnf 4 exits with 0 after a scriptlet that rpm does not count as critical has failed. */
const FAILED_SCRIPTLET = /^(Error in \w+ scriptlet|>>> .*[Ee]rror in %\w+ scriptlet)/m;

/** Patterns that keep dnf from bringing in a package, and leave its copies for other architectures alone. */
function exclusionsOf(key: string): string[] {
  return nameOf(key) === key ? [`${key}.noarch`, `${key}.${NATIVE_ARCH}*`] : [key];
}

export async function jobFor(version: DnfVersion, lists: Lists, transaction: Transaction): Promise<Job> {
  const { install, upgrade, remove, keep, forbid, ignoresHolds } = transaction;
  const installed = await installedRpms();
  const offered = upgrade.length > 0 ? await lists.query(upgrade.map(({ name }) => name)) : [];
  const upgrades = upgrade.map(({ name, version: to }) => {
    // A package may move between noarch and the host's architecture.
    const arches = offered.filter((rpm) => rpm.name === nameOf(name) && rpm.version === to).map(({ arch }) => arch);
    const own = installed.get(name)?.arch ?? NATIVE_ARCH;
    return `${nameOf(name)}-${to}.${arches.includes(own) ? own : arches.includes("noarch") ? "noarch" : NATIVE_ARCH}`;
  });
  const removals = remove.flatMap((key) => installed.get(key) ?? []).map(({ name, arch }) => `${name}.${arch}`);
  const actions: Action[] = [
    { verb: "remove", words: removals },
    { verb: "install", words: await installArguments(version, lists, install) },
    { verb: "upgrade", words: upgrades },
  ];

  // An exclusion also hides an installed package from its removal.
  const excluded = [...keep, ...forbid.filter((key) => !installed.has(key))].flatMap(exclusionsOf);
  const options = [
    ...(await lists.withoutDead()),
    ...(install.length > 0 ? [withKubernetes(version)] : []),
    ...excluded.map((pattern) => `--exclude=${pattern}`),
    "--setopt=clean_requirements_on_remove=False",
  ];
  const moving = [...install.map(({ name }) => name), ...remove].map(nameOf);
  const liftedLocks = [...(await lockedNames(version))].filter((name) => ignoresHolds || moving.includes(name));
  return {
    version,
    transaction,
    installed,
    actions: actions.filter(({ words }) => words.length > 0),
    options,
    liftedLocks,
  };
}

/** The command, which may need a file in `folder`. With `--allowerasing`, a conflict shows as a removal that can be judged. */
async function commandOf({ version, actions, options }: Job, more: readonly string[], folder: string): Promise<Argv> {
  const [only] = actions;
  if (only && actions.length === 1) {
    const erasing = only.verb === "remove" ? [] : ["--allowerasing"];
    return dnfCommand(version, [only.verb, ...erasing, ...options, ...more, ...only.words]);
  }
  if (version === 5) {
    const items = actions.flatMap(({ verb, words }) => [`--action=${verb}`, ...words]);
    return dnfCommand(version, ["do", "--allowerasing", ...options, ...more, ...items]);
  }
  // The script has no `run`, which hides failures. At its end, dnf runs the transaction as for any other command.
  const script = join(folder, "script");
  await writeFile(script, actions.map(({ verb, words }) => `${verb} ${words.join(" ")}\n`).join(""));
  return dnfCommand(version, ["shell", "--allowerasing", ...options, ...more, script]);
}

function runJob(
  job: Job,
  more: readonly string[],
  unseenLocks: readonly string[],
  options: RunOptions,
): Promise<Finished> {
  return withScratch(async (folder) => {
    const command = await commandOf(job, more, folder);
    return withoutLocks(job.version, unseenLocks, command, (argv) => tryRun(argv, options));
  });
}

function failureOf({ stdout, stderr }: Finished): Promise<Error> {
  return managerError("dnf", { stdout, stderr: stderr.replace(NOISE, "") });
}

export async function simulateJob(job: Job): Promise<Effect[]> {
  if (job.actions.length === 0) return [];
  // dnf prints the transaction, takes the answer no, and exits with 1.
  const finished = await runJob(job, ["--assumeno", "--cacheonly"], job.liftedLocks, { timeoutMs: REFRESH_TIMEOUT_MS });
  if (finished.code !== 0 && !hasTable(finished.stdout)) throw await failureOf(finished);
  const effects = parseEffects(finished.stdout, job.installed);

  // Unless the host sets `best`, dnf passes over an upgrade that it cannot solve, and counts that as success.
  const isDone = (name: string, version: string): boolean =>
    job.installed.get(name)?.version === version || effects.some((effect) => effect.name === name);
  if (!job.transaction.upgrade.every(({ name, version }) => isDone(name, version))) throw await failureOf(finished);
  return effects;
}

export async function downloadJob(job: Job, proxy: Environment): Promise<void> {
  if (job.actions.every(({ verb }) => verb === "remove")) return;
  const more = ["--assumeyes", "--quiet", "--downloadonly", SAME_LISTS];
  const finished = await runJob(job, more, job.liftedLocks, { env: proxy, timeoutMs: DOWNLOAD_TIMEOUT_MS });
  if (finished.code !== 0) throw await failureOf(finished);
}

export async function carryOutJob(job: Job, proxy: Environment): Promise<void> {
  const { version, liftedLocks } = job;
  if (job.actions.length === 0) return;
  await requireUnlocked(version);
  await setLocks(version, liftedLocks, false);
  try {
    const finished = await runJob(job, ["--assumeyes", "--quiet", SAME_LISTS], [], { env: proxy });
    if (finished.code !== 0 || FAILED_SCRIPTLET.test(finished.stderr)) throw await failureOf(finished);
  } finally {
    const remaining = liftedLocks.length > 0 ? [...(await installedRpms()).values()] : [];
    const stillThere = liftedLocks.filter((name) => remaining.some((rpm) => rpm.name === name));
    await setLocks(version, stillThere, true);
  }
}
