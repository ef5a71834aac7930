import { Presence, User } from "../../../../../libs/api/index.js";
import { type HostArea, presentKeys, unrecordedKeys } from "../area.js";
import type { HostBackend } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import type { Accounts } from "./account-store.js";
import { localAccounts } from "./accounts.js";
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
    users[name] = User.fromPartial(account ? { shell: account.shell } : { state: Presence.ABSENT });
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
