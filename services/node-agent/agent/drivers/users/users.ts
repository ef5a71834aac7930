import { Presence, type User } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import {
  type Blocked,
  type DeclarationSelector,
  type Driver,
  type DriverPlan,
  type Goal,
  type Step,
  stepsAndBlocked,
} from "../driver.js";
import { listFile, ownFileSteps } from "../host/own-files.js";
import type { LocalAccount, UserSystem } from "./account-store.js";
import { makeHome, planHome } from "./homes.js";
import { forgetLockSteps, planLeaver, problemOfLock, unlockStep } from "./leavers.js";
import { NewAccounts } from "./new-accounts.js";
import { keysPath, SshKeys } from "./ssh-keys.js";

/** All grants are in one file, because sudo skips a file with a dot in its name, and an account's name may have one. */
const SUDO_FILE = "/etc/sudoers.d/oakum";
/** No event announces the end of an absent user's last process. */
const RECHECK_LEAVERS_MS = 10_000;

type StepOrProblem = Step | Blocked;

/** What all parts of one plan share. */
type UserPlanning = Readonly<{
  system: UserSystem;
  goal: Goal;
  existing: ReadonlyMap<string, LocalAccount>;
  newAccounts: NewAccounts;
  sshKeys: SshKeys;
}>;

function isStep(item: StepOrProblem): item is Step {
  return "apply" in item;
}

function sudoersOf(users: Readonly<Record<string, User>>): string[] {
  return sortedEntries(users).flatMap(([name, { sudo }]) => (sudo ? name : []));
}

/** sshd also reads this file by default. */
function secondKeysPath(account: LocalAccount): string {
  return `${keysPath(account)}2`;
}

function shellSteps({ accounts }: UserSystem, name: string, { shell }: User, account: LocalAccount): Step[] {
  if (shell === "" || shell === account.shell) return [];
  return [
    {
      action: "change",
      target: name,
      detail: `shell ${account.shell} → ${shell}`,
      // A change that can lock a person out goes to one host first.
      waves: (state) => entryOf(state.users, name),
      apply: () => accounts.setShell(name, shell),
    },
  ];
}

/** Renumbering an account would leave its files to whoever gets the old number, so another uid is only reported. */
function identitySteps(
  { accounts }: UserSystem,
  name: string,
  { uid, home, system }: User,
  account: LocalAccount,
): StepOrProblem[] {
  if (uid !== undefined && uid !== account.uid) {
    const remedy = `declare that, or run \`usermod --uid ${uid} ${name}\` and chown its files`;
    return [{ target: name, message: `it has the uid ${account.uid}, and oakum renumbers no account; ${remedy}` }];
  }
  if (home === undefined || home === account.home) return [];

  const moved = { ...account, home };
  async function apply(): Promise<void> {
    if ((await accounts.observeFolder(moved.home)) === undefined)
      await makeHome(accounts, moved, system ? 0o755 : 0o700);
    await accounts.setHome(name, moved.home);
  }
  return [
    {
      action: "rehome",
      target: name,
      detail: `${account.home} → ${home}; no file is moved`,
      waves: (state) => entryOf(state.users, name),
      apply,
    },
  ];
}

function joinSteps(
  { system: { accounts, notes }, existing, newAccounts }: UserPlanning,
  name: string,
  user: User,
): Step[] {
  const groups = user.groups.filter((group) => !existing.get(name)?.groups.includes(group));
  if (groups.length === 0) return [];

  async function apply(): Promise<void> {
    for (const group of groups) {
      await newAccounts.ensureGroup(group);
      await notes.addBefore("memberships", [`${name}:${group}`], () => accounts.setMember(name, group, true));
    }
  }
  return [{ action: "join", target: name, detail: groups.join(", "), apply }];
}

async function planKeys(
  { system, goal, existing, sshKeys }: UserPlanning,
  name: string,
  user: User,
): Promise<StepOrProblem[]> {
  if (user.sshKeys === undefined) return [];
  const account = existing.get(name);
  const steps = await sshKeys.authorise(name, user.sshKeys.items, account, goal);
  if (account === undefined) return steps;

  const path = secondKeysPath(account);
  if ((await system.files.observe(path)).type === "missing") return steps;
  return [...steps, { target: name, message: `sshd also reads ${path}, so the keys are not exclusive; remove it` }];
}

async function planPresentUser(planning: UserPlanning, name: string, user: User): Promise<StepOrProblem[]> {
  const { system, existing, newAccounts } = planning;
  const account = existing.get(name);
  const planned: StepOrProblem[] = [];

  if (account === undefined) {
    const creation = await newAccounts.plan(name, user);
    if (!isStep(creation)) return [creation];
    planned.push(creation);
  } else {
    // Nothing else is planned for a locked account until it has its access back.
    const unlock = unlockStep(system, name, account) ?? (await problemOfLock(system, name, account));
    if (unlock) return [unlock];
    const hasKeys = Boolean(user.sshKeys?.items.length);
    planned.push(...(await planHome(system.accounts, name, account, hasKeys)));
    planned.push(...identitySteps(system, name, user, account));
    planned.push(...shellSteps(system, name, user, account));
  }

  return [...planned, ...joinSteps(planning, name, user), ...(await planKeys(planning, name, user))];
}

function releaseKeysSteps({ goal, existing, sshKeys }: UserPlanning): Step[] {
  const undeclared = sshKeys.notedAccounts.filter((name) => entryOf(goal.state.users, name)?.sshKeys === undefined);
  return undeclared.flatMap((name) => sshKeys.release(name, existing.get(name), goal));
}

/** Returns the step that ends a membership which oakum added, unless that is still declared. */
function leaveSteps({ system: { accounts, notes }, goal, existing }: UserPlanning, membership: string): Step[] {
  const [name = "", group = ""] = membership.split(":");
  if (entryOf(goal.state.users, name)?.groups.includes(group)) return [];

  async function apply(): Promise<void> {
    const account = (await accounts.all()).get(name);
    if (account?.groups.includes(group)) await accounts.setMember(name, group, false);
    await notes.remove("memberships", [membership]);
  }

  const step = { action: "leave", target: membership, detail: "no longer declared", apply };
  const isMember = existing.get(name)?.groups.includes(group);
  return [isMember ? { ...step, waves: (state) => entryOf(state.users, name)?.groups } : { ...step, quiet: true }];
}

async function sudoSteps({ system, goal }: UserPlanning): Promise<Step[]> {
  // The names are quoted, because sudoers reads a name in capitals as an alias.
  const grants = sudoersOf(goal.state.users).map((name) => `"${name}" ALL=(ALL:ALL) NOPASSWD: ALL`);
  const wanted = listFile(SUDO_FILE, grants).map((file) => ({ ...file, mode: 0o440 }));
  const waves: DeclarationSelector = (state) => sudoersOf(state.users);
  const steps = await ownFileSteps(system, "user", wanted);
  return steps.map((step) => (step.quiet ? step : { ...step, waves }));
}

/** useradd, and release 0.1, give a removed user's uid to the next account, which then owns the old home. */
async function inheritedHomeWarnings(
  { system: { accounts, notes }, existing }: UserPlanning,
  name: string,
): Promise<string[]> {
  const home = entryOf(notes.values.formerAccounts ?? {}, name)?.home ?? `/home/${name}`;
  const folder = await accounts.observeFolder(home);
  const owning = [...existing].find(([, { uid }]) => uid === folder?.uid && uid !== 0);
  if (owning === undefined) return [];
  const [ownerName, owner] = owning;
  if (owner.home === home) return [];
  return [`${home}, the home of the removed user ${name}, belongs to ${ownerName}; if that is not meant, chown it`];
}

function watchedPaths({ goal, existing }: UserPlanning): string[] {
  if (existing.size === 0) return [];
  const paths = ["/etc/passwd", "/etc/group", SUDO_FILE];
  for (const [name, { sshKeys }] of sortedEntries(goal.state.users)) {
    const account = existing.get(name);
    if (account && sshKeys)
      paths.push(account.home, `${account.home}/.ssh`, keysPath(account), secondKeysPath(account));
  }
  return paths;
}

async function planUsers(planning: UserPlanning): Promise<DriverPlan> {
  const { system, goal, existing } = planning;
  const { memberships } = system.notes.values;
  const users = sortedEntries(goal.state.users);
  const leavers = users.filter(([, { state }]) => state === Presence.ABSENT).map(([name]) => name);
  const planned: StepOrProblem[] = [...forgetLockSteps(system, existing), ...releaseKeysSteps(planning)];
  const warnings: string[] = [];

  // Absent users come first, because making an account may have to search the host's files, which is slow.
  for (const name of leavers) {
    const account = existing.get(name);
    if (account) planned.push(await planLeaver(system, name, account));
    else warnings.push(...(await inheritedHomeWarnings(planning, name)));
  }
  for (const [name, user] of users) {
    if (user.state !== Presence.ABSENT) planned.push(...(await planPresentUser(planning, name, user)));
  }
  planned.push(...memberships.flatMap((membership) => leaveSteps(planning, membership)));
  planned.push(...(await sudoSteps(planning)));

  const needsSudo = users.some(([, { sudo }]) => sudo);
  if (needsSudo && (await system.files.observe("/etc/sudoers")).type === "missing") {
    warnings.push("sudo is not installed; add it to packages");
  }
  return {
    ...stepsAndBlocked(planned),
    missing: users.flatMap(([name, { state }]) => (state === Presence.ABSENT || existing.has(name) ? [] : name)),
    watched: watchedPaths(planning),
    warnings,
    recheckInMs: leavers.some((name) => existing.has(name)) ? RECHECK_LEAVERS_MS : undefined,
  };
}

/** Manages local accounts, their groups, their sudo rights and their SSH keys. */
export function usersDriver(system: UserSystem): Driver {
  const sshKeys = new SshKeys(system);
  return {
    area: "user",
    async plan(goal): Promise<DriverPlan> {
      // A host on which oakum manages no account does not have its accounts read.
      const { memberships, lockedAccounts } = system.notes.values;
      const managed = [
        ...Object.keys({ ...goal.state.users, ...lockedAccounts }),
        ...memberships,
        ...sshKeys.notedAccounts,
      ];
      const existing = managed.length > 0 ? await system.accounts.all() : new Map<string, LocalAccount>();
      return planUsers({ system, goal, existing, sshKeys, newAccounts: new NewAccounts(system, goal.state) });
    },
  };
}
