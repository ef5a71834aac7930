import { Presence, type User } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import type { Blocked, Driver, DriverPlan, Goal, Step } from "../driver.js";
import { ownFileSteps } from "../host/own-files.js";
import type { LocalAccount, UserSystem } from "./account-store.js";
import { planHome } from "./homes.js";
import { forgetLockSteps, planLeaver, problemOfLock, unlockStep } from "./leavers.js";
import { NewAccounts } from "./new-accounts.js";
import { keysPath, SshKeys } from "./ssh-keys.js";

/** One file for all, because sudo skips a file with a dot in its name, which an account's may have. */
const SUDO_FILE = "/etc/sudoers.d/oakum";
/** Nothing announces the end of a leaver's last process. */
const RECHECK_LEAVERS_MS = 10_000;

type Finding = Step | Blocked;

const isStep = (finding: Finding): finding is Step => "apply" in finding;

function sudoersOf(users: Readonly<Record<string, User>>): string[] {
  return sortedEntries(users).flatMap(([name, { sudo }]) => (sudo ? name : []));
}

export function usersDriver(system: UserSystem): Driver {
  const { accounts, files, notes } = system;
  const sshKeys = new SshKeys(system);

  function shellSteps(name: string, { shell }: User, account: LocalAccount): Step[] {
    if (shell === "" || shell === account.shell) return [];
    const detail = `shell ${account.shell} → ${shell}`;
    // What can lock a person out goes to one host first.
    const waves: Step["waves"] = (state) => entryOf(state.users, name);
    return [{ action: "change", target: name, detail, waves, apply: () => accounts.setShell(name, shell) }];
  }

  function joinSteps(name: string, user: User, account: LocalAccount | undefined, newAccounts: NewAccounts): Step[] {
    const groups = user.groups.filter((group) => !account?.groups.includes(group));
    async function apply(): Promise<void> {
      for (const group of groups) {
        await newAccounts.ensureGroup(group);
        await notes.addBefore("memberships", [`${name}:${group}`], () => accounts.setMember(name, group, true));
      }
    }
    return groups.length > 0 ? [{ action: "join", target: name, detail: groups.join(", "), apply }] : [];
  }

  async function planPresent(
    name: string,
    user: User,
    account: LocalAccount | undefined,
    { goal, newAccounts }: Readonly<{ goal: Goal; newAccounts: NewAccounts }>,
  ): Promise<Finding[]> {
    const findings: Finding[] = [];
    if (account === undefined) {
      const creation = await newAccounts.plan(name, user.shell);
      if (!isStep(creation)) return [creation];
      findings.push(creation);
    } else {
      // The rest is planned once the account is as it was.
      const unlock = unlockStep(system, name, account) ?? (await problemOfLock(system, name, account));
      if (unlock) return [unlock];
      const home = await planHome(accounts, name, account, Boolean(user.sshKeys?.items.length));
      findings.push(...home.blocked, ...home.steps, ...shellSteps(name, user, account));
    }
    findings.push(...joinSteps(name, user, account, newAccounts));
    if (user.sshKeys === undefined) return findings;

    findings.push(...(await sshKeys.authorise(name, user.sshKeys.items, account, goal)));
    const second = account && `${keysPath(account)}2`;
    if (second && (await files.observe(second)).type !== "missing")
      findings.push({ target: name, message: `sshd also reads ${second}, so the keys are not exclusive; remove it` });
    return findings;
  }

  /** useradd, and release 0.1, give a removed user's uid to the next account. */
  async function inheritedHomeWarnings(name: string, all: ReadonlyMap<string, LocalAccount>): Promise<string[]> {
    const home = entryOf(notes.values.formerAccounts ?? {}, name)?.home ?? `/home/${name}`;
    const folder = await accounts.observeFolder(home);
    const heir = [...all].find(([, account]) => account.uid === folder?.uid && account.uid !== 0);
    if (heir === undefined || heir[1].home === home) return [];
    return [`${home}, the home of the removed user ${name}, belongs to ${heir[0]}; if that is not meant, chown it`];
  }

  async function sudoSteps(users: Readonly<Record<string, User>>): Promise<Step[]> {
    // Quoted, because sudoers reads a name in capitals as an alias.
    const grants = sudoersOf(users).map((name) => `"${name}" ALL=(ALL:ALL) NOPASSWD: ALL\n`);
    const wanted =
      grants.length > 0 ? [{ path: SUDO_FILE, content: OWN_FILE_HEADER + grants.join(""), mode: 0o440 }] : [];
    const waves: Step["waves"] = (state) => sudoersOf(state.users);
    return (await ownFileSteps(system, "user", wanted)).map((step) => (step.quiet ? step : { ...step, waves }));
  }

  function leave(membership: string, all: ReadonlyMap<string, LocalAccount>): Step {
    const [name = "", group = ""] = membership.split(":");
    const isMember = async (): Promise<boolean> => (await accounts.all()).get(name)?.groups.includes(group) ?? false;
    async function apply(): Promise<void> {
      if (await isMember()) await accounts.setMember(name, group, false);
      await notes.remove("memberships", [membership]);
    }
    const quiet = !all.get(name)?.groups.includes(group);
    const waves: Step["waves"] = (state) => entryOf(state.users, name)?.groups;
    return {
      action: "leave",
      target: membership,
      detail: "no longer declared",
      apply,
      ...(quiet ? { quiet } : { waves }),
    };
  }

  return {
    area: "user",
    async plan(goal): Promise<DriverPlan> {
      const { users } = goal.state;
      const { memberships, lockedAccounts = {} } = notes.values;
      const concerned = [...Object.keys({ ...users, ...lockedAccounts }), ...memberships, ...sshKeys.notedAccounts];
      const all = concerned.length > 0 ? await accounts.all() : new Map<string, LocalAccount>();
      const newAccounts = new NewAccounts(system);
      const findings: Finding[] = forgetLockSteps(system, all);
      const warnings: string[] = [];
      const watched = all.size > 0 ? ["/etc/passwd", "/etc/group", SUDO_FILE] : [];

      for (const name of sshKeys.notedAccounts) {
        if (entryOf(users, name)?.sshKeys === undefined) findings.push(...sshKeys.release(name, all.get(name), goal));
      }
      // Leavers go first, as making an account may have to search the host's files.
      const leavers = sortedEntries(users).filter(([, { state }]) => state === Presence.ABSENT);
      for (const [name] of leavers) {
        const account = all.get(name);
        if (account) findings.push(await planLeaver(system, name, account));
        else warnings.push(...(await inheritedHomeWarnings(name, all)));
      }
      for (const [name, user] of sortedEntries(users).filter(([, { state }]) => state !== Presence.ABSENT)) {
        const account = all.get(name);
        findings.push(...(await planPresent(name, user, account, { goal, newAccounts })));
        if (account && user.sshKeys)
          watched.push(account.home, `${account.home}/.ssh`, keysPath(account), `${keysPath(account)}2`);
      }
      for (const membership of memberships) {
        const [name = "", group = ""] = membership.split(":");
        if (!entryOf(users, name)?.groups.includes(group)) findings.push(leave(membership, all));
      }
      findings.push(...(await sudoSteps(users)));

      if (sudoersOf(users).length > 0 && (await files.observe("/etc/sudoers")).type === "missing")
        warnings.push("sudo is not installed; add it to packages");
      return {
        steps: findings.filter(isStep),
        blocked: findings.filter((finding): finding is Blocked => !isStep(finding)),
        watched,
        warnings,
        recheckInMs: leavers.some(([name]) => all.has(name)) ? RECHECK_LEAVERS_MS : undefined,
      };
    },
  };
}
