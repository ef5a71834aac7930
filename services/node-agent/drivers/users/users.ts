import { Presence, type User } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { count } from "../../../../libs/base/text.js";
import type { Blocked, Driver, DriverPlan, Step } from "../driver.js";
import type { FileStore } from "../files/files.js";
import { OWN_FILE_HEADER, ownFileSteps } from "../files/own-files.js";
import type { Notes } from "../notes.js";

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
}

/** One file for all, because sudo skips a file with a dot in its name, which an account's may have. */
const SUDO_FILE = "/etc/sudoers.d/oakum";
const keysPath = ({ home }: Account): string => `${home}/.ssh/authorized_keys`;

export function usersDriver(system: Readonly<{ accounts: Accounts; files: FileStore; notes: Notes }>): Driver {
  const { accounts, files, notes } = system;

  async function keySteps(name: string, keys: readonly string[], account: Account | undefined): Promise<Step[]> {
    const content = OWN_FILE_HEADER + keys.map((key) => `${key}\n`).join("");
    const wanted = ({ uid, gid }: Account) => ({ content, mode: 0o600, owner: String(uid), group: String(gid) });
    const seen = account && (await files.observe(keysPath(account), wanted(account)));
    if (seen?.type === "file" && seen.differs.length === 0) return [];
    async function apply(): Promise<void> {
      const current = (await accounts.all()).get(name);
      if (current === undefined) throw new Error("the account does not exist yet");
      await accounts.ensureSshFolder(current);
      await files.write(keysPath(current), wanted(current));
    }
    return [{ action: "authorise", target: name, detail: `${count(keys.length, "SSH key")}, and no other`, apply }];
  }

  async function stepsFor(name: string, user: User, account: Account | undefined): Promise<Step[]> {
    const step = (action: string, detail: string, apply: Step["apply"]): Step => ({
      action,
      target: name,
      detail,
      apply,
    });
    if (user.state === Presence.ABSENT) {
      return account ? [step("remove", `${account.home} is kept`, () => accounts.remove(name))] : [];
    }
    const steps: Step[] = [];
    if (account === undefined) steps.push(step("create", "", () => accounts.create(name, user.shell || "/bin/bash")));
    else if (user.shell !== "" && user.shell !== account.shell) {
      steps.push(step("change", `shell ${account.shell} → ${user.shell}`, () => accounts.setShell(name, user.shell)));
    }
    const groups = user.groups.filter((group) => !account?.groups.includes(group));
    async function join(): Promise<void> {
      for (const group of groups) {
        await notes.owing("memberships", [`${name}:${group}`], () => accounts.setMember(name, group, true));
      }
    }
    if (groups.length > 0) steps.push(step("join", groups.join(", "), join));
    return user.sshKeys ? [...steps, ...(await keySteps(name, user.sshKeys.items, account))] : steps;
  }

  function leave(membership: string, all: ReadonlyMap<string, Account>): Step {
    const [name = "", group = ""] = membership.split(":");
    const isMember = async (): Promise<boolean> => (await accounts.all()).get(name)?.groups.includes(group) ?? false;
    async function apply(): Promise<void> {
      if (await isMember()) await accounts.setMember(name, group, false);
      await notes.remove("memberships", [membership]);
    }
    const quiet = !all.get(name)?.groups.includes(group);
    return { action: "leave", target: membership, detail: "no longer declared", quiet, apply };
  }

  return {
    area: "user",
    async plan({ state: { users } }): Promise<DriverPlan> {
      const { memberships } = notes.values;
      const all =
        Object.keys(users).length + memberships.length > 0 ? await accounts.all() : new Map<string, Account>();
      const [steps, blocked, watched]: [Step[], Blocked[], string[]] = [[], [], []];
      for (const [name, user] of sortedEntries(users)) {
        const account = all.get(name);
        steps.push(...(await stepsFor(name, user, account)));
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
      const grants = sortedEntries(users).flatMap(([name, { sudo }]) =>
        sudo ? `"${name}" ALL=(ALL:ALL) NOPASSWD: ALL\n` : [],
      );
      const sudoers =
        grants.length > 0 ? [{ path: SUDO_FILE, content: OWN_FILE_HEADER + grants.join(""), mode: 0o440 }] : [];
      steps.push(...(await ownFileSteps(system, "user", sudoers)));
      if (all.size > 0) watched.push("/etc/passwd", "/etc/group", SUDO_FILE);
      const lacksSudo = grants.length > 0 && (await files.observe("/etc/sudoers")).type === "missing";
      return { steps, blocked, watched, warnings: lacksSudo ? ["sudo is not installed; add it to packages"] : [] };
    },
  };
}
