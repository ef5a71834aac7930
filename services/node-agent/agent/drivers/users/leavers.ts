// Removes the accounts that are declared absent. userdel refuses an account for as long as it has a process, so the
// account is locked first.

import { deepEqual } from "fast-equals";
import { entryOf } from "../../../../../libs/api/labels.js";
import { listSome } from "../../../../../libs/base/text.js";
import type { Blocked, Step } from "../driver.js";
import type { AccessNotes, Notes } from "../host/notes.js";
import { withEntry } from "../with-entry.js";
import { type LocalAccount, NO_ACCESS, type UserSystem } from "./account-store.js";
import { keysPath } from "./ssh-keys.js";

function noteAccess(notes: Notes, name: string, access: AccessNotes | undefined): Promise<void> {
  return notes.change(({ lockedAccounts }) => ({ lockedAccounts: withEntry(lockedAccounts, name, access) }));
}

/**
 * Moves the keys away, so that they do not work for a later account of this name. Resolves to the name of their copy.
 */
async function setKeysAside({ accounts, files }: UserSystem, account: LocalAccount): Promise<string | undefined> {
  const allAccounts = [...(await accounts.all()).values()];
  const isHomeShared = allAccounts.filter(({ home }) => home === account.home).length > 1;
  if (isHomeShared || (await files.observe(keysPath(account))).type === "missing") return undefined;
  const copy = await accounts.copyKeys(account);
  await files.remove(keysPath(account));
  return copy;
}

async function lock(system: UserSystem, name: string, account: LocalAccount): Promise<void> {
  const { accounts, notes } = system;
  const access = await accounts.accessOf(name);
  const groups = access.groups.filter((group) => !notes.values.memberships.includes(`${name}:${group}`));
  const before = entryOf(notes.values.lockedAccounts ?? {}, name) ?? { ...access, groups };
  await noteAccess(notes, name, before);
  await accounts.setAccess(name, NO_ACCESS);
  // The account's user controls that path. Keys that cannot be moved let nobody in to an expired account.
  const keysCopy = await setKeysAside(system, account).catch(() => undefined);
  if (keysCopy) await noteAccess(notes, name, { ...before, keysCopy });
}

async function remove(system: UserSystem, name: string, account: LocalAccount): Promise<void> {
  const { accounts, notes } = system;
  const { uid, gid, home } = account;
  await lock(system, name, account);
  await notes.change(({ formerAccounts }) => ({ formerAccounts: withEntry(formerAccounts, name, { uid, gid, home }) }));
  await accounts.remove(name);
  await noteAccess(notes, name, undefined);
}

/** Returns the step that removes an account, or that locks it while it still has processes. */
export async function planLeaver(system: UserSystem, name: string, account: LocalAccount): Promise<Step | Blocked> {
  const { accounts } = system;
  // A change that can lock a person out goes to one host first.
  const waves: Step["waves"] = (state) => entryOf(state.users, name);
  const line = { target: name, waves };
  const pids = await accounts.processesOf(account.uid);
  if (pids.length === 0) {
    return { ...line, action: "remove", detail: `${account.home} is kept`, apply: () => remove(system, name, account) };
  }
  if (!deepEqual(await accounts.accessOf(name), NO_ACCESS)) {
    const detail = "no login, password, keys or groups; it is removed once its processes have ended";
    return { ...line, action: "lock", detail, apply: () => lock(system, name, account) };
  }
  const processes = `${pids.length > 1 ? "processes" : "process"} ${listSome(pids.map(String))}`;
  return {
    target: name,
    message: `it is locked, and cannot be removed while it runs ${processes}; wait, or end what it runs`,
    // The lock has to reach the other hosts all the same.
    predatesChange: true,
  };
}

/** Returns the step that restores the access of a user who is declared again before the account could be removed. */
export function unlockStep({ accounts, notes }: UserSystem, name: string, account: LocalAccount): Step | undefined {
  const before = entryOf(notes.values.lockedAccounts ?? {}, name);
  if (before === undefined) return undefined;
  const { keysCopy, ...access } = before;
  async function apply(): Promise<void> {
    const groups: string[] = [];
    for (const group of access.groups) {
      if (await accounts.hasGroup(group)) groups.push(group);
    }
    if (keysCopy) await accounts.restoreKeys(account, keysCopy);
    await accounts.setAccess(name, { ...access, groups });
    await noteAccess(notes, name, undefined);
  }
  return { action: "unlock", target: name, detail: "it is no longer absent", apply };
}

/** Reports a locked account whose earlier access is not in the notes, for example because those have been lost. */
export async function problemOfLock(
  { accounts }: UserSystem,
  name: string,
  { shell }: LocalAccount,
): Promise<Blocked | undefined> {
  if (shell !== NO_ACCESS.shell || !deepEqual(await accounts.accessOf(name), NO_ACCESS)) return undefined;
  const remedy = `usermod --unlock --expiredate '' --shell /bin/bash ${name}`;
  return { target: name, message: `it is locked and has expired; declare it absent, or run: ${remedy}` };
}

/** Returns the steps that drop the notes on accounts that somebody else has removed since they were locked. */
export function forgetLockSteps({ notes }: UserSystem, all: ReadonlyMap<string, LocalAccount>): Step[] {
  const gone = Object.keys(notes.values.lockedAccounts ?? {}).filter((name) => !all.has(name));
  return gone.map((name) => ({
    action: "forget-lock",
    target: name,
    detail: "",
    quiet: true,
    apply: () => noteAccess(notes, name, undefined),
  }));
}
