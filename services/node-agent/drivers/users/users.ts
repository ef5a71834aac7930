import { Presence, type User } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import type { Blocked, Driver, DriverPlan, Step } from "../driver.js";
import { OWN_FILE_HEADER, ownFileSteps } from "../files/own-files.js";
import { keysPath, SshKeys, type UserSystem } from "./ssh-keys.js";

export type Account = Readonly<{ uid: number; gid: number; home: string; shell: string; groups: readonly string[] }>;

/** The host's local accounts. */
export interface Accounts {
  all(): Promise<ReadonlyMap<string, Account>>;
  create(name: string, shell: string): Promise<void>;
  /** The home is kept. */
  remove(name: string): Promise<void>;
  setShell(name: string, shell: string): Promise<void>;
  /** A missing group is made. */
  setMember(name: string, group: string, member: boolean): Promise<void>;
  /** Makes ~/.ssh as sshd wants it, unless it exists. */
  ensureSshFolder(account: Account): Promise<void>;
  /** The text of its `authorized_keys`. Undefined if there is none. */
  readKeys(account: Account): Promise<string | undefined>;
  /** Keeps `authorized_keys` as it is under a new name in the same folder, and resolves to that name. */
  copyKeys(account: Account): Promise<string>;
  restoreKeys(account: Account, copy: string): Promise<void>;
}

/** One file for all, because sudo skips a file with a dot in its name, which an account's may have. */
const SUDO_FILE = "/etc/sudoers.d/oakum";

function sudoersOf(users: Readonly<Record<string, User>>): string[] {
  return sortedEntries(users).flatMap(([name, { sudo }]) => (sudo ? name : []));
}

export function usersDriver(system: UserSystem): Driver {
  const { accounts, files, notes } = system;
  const sshKeys = new SshKeys(system);

  function accountSteps(name: string, user: User, account: Account | undefined): Step[] {
    const step = (action: string, detail: string, apply: Step["apply"]): Step => ({
      action,
      target: name,
      detail,
      apply,
    });
    // What can lock a person out goes to one host first.
    const waves: Step["waves"] = (state) => entryOf(state.users, name);
    if (user.state === Presence.ABSENT) {
      return account ? [{ ...step("remove", `${account.home} is kept`, () => accounts.remove(name)), waves }] : [];
    }
    const steps: Step[] = [];
    if (account === undefined) steps.push(step("create", "", () => accounts.create(name, user.shell || "/bin/bash")));
    else if (user.shell !== "" && user.shell !== account.shell) {
      const detail = `shell ${account.shell} → ${user.shell}`;
      steps.push({ ...step("change", detail, () => accounts.setShell(name, user.shell)), waves });
    }
    const groups = user.groups.filter((group) => !account?.groups.includes(group));
    async function join(): Promise<void> {
      for (const group of groups) {
        await notes.owing("memberships", [`${name}:${group}`], () => accounts.setMember(name, group, true));
      }
    }
    if (groups.length > 0) steps.push(step("join", groups.join(", "), join));
    return steps;
  }

  function leave(membership: string, all: ReadonlyMap<string, Account>): Step {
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
      const { memberships } = notes.values;
      const concernsAccounts = Object.keys(users).length + memberships.length + sshKeys.notedAccounts.length > 0;
      const all = concernsAccounts ? await accounts.all() : new Map<string, Account>();
      const steps: Step[] = [];
      const blocked: Blocked[] = [];
      const watched: string[] = [];

      // Keys go before accounts do, because userdel refuses an account for as long as it has a process.
      for (const name of sshKeys.notedAccounts) {
        if (entryOf(users, name)?.sshKeys === undefined) steps.push(...sshKeys.release(name, all.get(name), goal));
      }
      for (const [name, user] of sortedEntries(users)) {
        const account = all.get(name);
        steps.push(...accountSteps(name, user, account));
        if (user.sshKeys) steps.push(...(await sshKeys.authorise(name, user.sshKeys.items, account, goal)));
        if (account === undefined || user.sshKeys === undefined) continue;
        const second = `${keysPath(account)}2`;
        watched.push(keysPath(account), second);
        if ((await files.observe(second)).type === "missing") continue;
        blocked.push({ target: name, message: `sshd also reads ${second}, so the keys are not exclusive; remove it` });
      }
      for (const membership of memberships) {
        const [name = "", group = ""] = membership.split(":");
        if (!entryOf(users, name)?.groups.includes(group)) steps.push(leave(membership, all));
      }

      // Quoted, because sudoers reads a name in capitals as an alias.
      const grants = sudoersOf(users).map((name) => `"${name}" ALL=(ALL:ALL) NOPASSWD: ALL\n`);
      const sudoers =
        grants.length > 0 ? [{ path: SUDO_FILE, content: OWN_FILE_HEADER + grants.join(""), mode: 0o440 }] : [];
      const waves: Step["waves"] = (state) => sudoersOf(state.users);
      for (const step of await ownFileSteps(system, "user", sudoers))
        steps.push(step.quiet ? step : { ...step, waves });
      if (all.size > 0) watched.push("/etc/passwd", "/etc/group", SUDO_FILE);
      const lacksSudo = grants.length > 0 && (await files.observe("/etc/sudoers")).type === "missing";
      return { steps, blocked, watched, warnings: lacksSudo ? ["sudo is not installed; add it to packages"] : [] };
    },
  };
}
