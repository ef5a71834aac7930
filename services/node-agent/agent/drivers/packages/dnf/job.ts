// Puts a transaction in dnf's terms.
import type { PackageRequest } from "../../host/installed-packages.js";
import type { PackageTransaction } from "../../host/package-transaction.js";
import { satisfies } from "../../host/package-versions.js";
import { type DnfVersion, withKubernetes } from "./commands.js";
import type { DnfLists } from "./lists.js";
import { installArguments } from "./names.js";
import { argumentOf, exactArgument, installedRpms, keyOf, NATIVE_ARCH, nameOf, type Rpm } from "./rpms.js";
import { lockedNames } from "./version-locks.js";

type DnfAction = Readonly<{ verb: "install" | "reinstall" | "upgrade" | "remove"; words: readonly string[] }>;

/** A transaction, as the actions and options of one run of dnf. */
export type Job = Readonly<{
  version: DnfVersion;
  installed: ReadonlyMap<string, Rpm>;
  actions: readonly DnfAction[];
  upgrades: readonly PackageRequest[];
  options: readonly string[];
  /** The locks that would stand in the transaction's way. */
  liftedLocks: readonly string[];
}>;

/**
 * Returns patterns that keep dnf from installing a package, and that leave its copies for other architectures alone.
 */
function exclusionsOf(key: string): string[] {
  return nameOf(key) === key ? [`${key}.noarch`, `${key}.${NATIVE_ARCH}*`] : [argumentOf(key)];
}

/** The architectures are taken from the lists, as a package may move between noarch and the host's own. */
async function upgradeArguments(lists: DnfLists, upgrades: readonly PackageRequest[]): Promise<string[]> {
  if (upgrades.length === 0) return [];
  const offered = await lists.query(upgrades.map(({ name }) => argumentOf(name)));
  return upgrades.map(({ name, version }) => {
    const rpm = offered.find((each) => keyOf(each) === name && each.version === version);
    if (rpm === undefined) throw new Error(`no repository that answers has version ${version} any more`);
    return exactArgument(rpm);
  });
}

/**
 * `unfinished` names the packages whose scriptlets have failed. They are reinstalled, which runs the scriptlets again.
 */
export async function jobFor(
  version: DnfVersion,
  lists: DnfLists,
  { install, upgrade, remove, keep, forbid, ignoresHolds }: PackageTransaction,
  unfinished: readonly string[],
): Promise<Job> {
  const installed = await installedRpms();
  const toFinish = ({ name, version: wanted }: PackageRequest): Rpm[] => {
    const rpm = installed.get(name);
    if (rpm === undefined || !unfinished.includes(rpm.name)) return [];
    return wanted === "" || satisfies(rpm.version, wanted) ? [rpm] : [];
  };
  const additions = install.filter((request) => toFinish(request).length === 0);
  // Without a version, a removal takes all installed versions of a kernel.
  const removals = remove.flatMap((key) => installed.get(key) ?? []).map(({ name, arch }) => `${name}.${arch}`);
  const actions: DnfAction[] = [
    { verb: "remove", words: removals },
    { verb: "install", words: await installArguments(version, lists, additions) },
    { verb: "reinstall", words: install.flatMap(toFinish).map(exactArgument) },
    { verb: "upgrade", words: await upgradeArguments(lists, upgrade) },
  ];

  // An exclusion would also hide an installed package from its removal.
  const excluded = [...keep, ...forbid.filter((key) => !installed.has(key))].flatMap(exclusionsOf);
  const options = [
    ...(await lists.withoutDead()),
    ...(install.length > 0 ? [withKubernetes(version)] : []),
    ...excluded.map((pattern) => `--exclude=${pattern}`),
    "--setopt=clean_requirements_on_remove=False",
  ];
  const moving = [...install.map(({ name }) => name), ...remove].map(nameOf);
  const locked = await lockedNames(version);
  return {
    version,
    installed,
    actions: actions.filter(({ words }) => words.length > 0),
    upgrades: upgrade,
    options,
    liftedLocks: [...locked].filter((name) => ignoresHolds || moving.includes(name)),
  };
}
