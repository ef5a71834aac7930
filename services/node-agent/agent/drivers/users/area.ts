import { LocalGroup, Presence, User } from "../../../../../libs/api/index.js";
import { type HostArea, presentKeys, restoreDeclarable, unrecordedKeys } from "../area.js";
import type { HostBackend } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import type { Accounts } from "./account-store.js";
import { localAccounts } from "./accounts.js";
import { groupsDriver } from "./groups.js";
import { simulatedAccounts } from "./simulated-accounts.js";
import { usersDriver } from "./users.js";

type Users = Record<string, User>;

const accountsBackend: HostBackend<Accounts> = {
  real: () => localAccounts,
  simulated: simulatedAccounts,
};

async function recordUsers(system: BaseSystem, declared: Users, recorded: Users): Promise<Users> {
  const names = unrecordedKeys(declared, recorded);
  if (names.length === 0) return recorded;

  const accounts = await system.open(accountsBackend).all();
  const users = { ...recorded };
  for (const name of names) {
    const account = accounts.get(name);
    users[name] = User.fromPartial(
      account ? { shell: account.shell, home: declared[name]?.home && account.home } : { state: Presence.ABSENT },
    );
  }
  return users;
}

/**
 * An account that oakum made is removed, and its home is kept. One that was there before gets its shell back, but is
 * not made again if it has been removed since.
 */
async function restoreUsers(system: BaseSystem, declared: Users, recorded: Users): Promise<Users> {
  const accounts = await system.open(accountsBackend).all();
  const restored = Object.entries(recorded).filter(
    ([name, { state }]) => state === Presence.ABSENT || accounts.has(name),
  );
  return { ...Object.fromEntries(restored), ...declared };
}

export const usersArea: HostArea<Users> = {
  pipeline: "software",
  createDrivers: ({ files, notes, open }) => [usersDriver({ accounts: open(accountsBackend), files, notes })],
  onFailedTrial: "keep",
  baseline: { record: recordUsers, restore: restoreUsers },
  leftovers: (declared, notes) => ({ user: presentKeys(declared), "group membership": notes.memberships }),
};

type Groups = Record<string, LocalGroup>;

/** A group that was there before is not made again if it has been removed since, so its state is left unspecified. */
async function recordGroups(system: BaseSystem, declared: Groups, recorded: Groups): Promise<Groups> {
  const names = unrecordedKeys(declared, recorded);
  if (names.length === 0) return recorded;
  const existing = await system.open(accountsBackend).groups();
  const found = names.map((name) => [
    name,
    LocalGroup.fromPartial(existing.has(name) ? {} : { state: Presence.ABSENT }),
  ]);
  return { ...recorded, ...Object.fromEntries(found) };
}

export const groupsArea: HostArea<Groups> = {
  pipeline: "software",
  createDrivers: ({ files, notes, open }) => [groupsDriver({ accounts: open(accountsBackend), files, notes })],
  onFailedTrial: "keep",
  baseline: { record: recordGroups, restore: restoreDeclarable },
  leftovers: (declared) => ({ group: presentKeys(declared) }),
};
