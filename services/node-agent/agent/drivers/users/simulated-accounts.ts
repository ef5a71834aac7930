import { entryOf } from "../../../../../libs/api/labels.js";
import type { SimulatedState } from "../host/backend.js";
import type { Accounts, LocalAccount } from "./account-store.js";

const ID_RANGE = { min: 1000, max: 60_000 };
const SYSTEM_ID_RANGE = { min: 101, max: 999 };

const doNothing = async (): Promise<undefined> => undefined;

/** Simulated accounts have no files and no processes, and every group that they join exists. */
export function simulatedAccounts({ section, update }: SimulatedState): Accounts {
  const accounts = section<Record<string, LocalAccount>>("accounts", {});
  const groups = section<Record<string, number>>("groups", {});

  function editAccount(name: string, edit: (account: LocalAccount) => Partial<LocalAccount>): Promise<void> {
    return update(() => {
      const account = entryOf(accounts, name);
      if (account) accounts[name] = { ...account, ...edit(account) };
    });
  }

  return {
    all: async () => new Map(Object.entries(accounts)),
    defaults: async () => ({
      homes: "/home",
      ranges: { passwd: ID_RANGE, group: ID_RANGE },
      systemRanges: { passwd: SYSTEM_ID_RANGE, group: SYSTEM_ID_RANGE },
    }),
    assignedIds: async () => Object.values(accounts).map(({ uid }) => uid),
    nameOf: async (_database, id) => Object.keys(accounts).find((name) => accounts[name]?.uid === id),
    findUsedIds: async () => ({ uids: new Set(), gids: new Set(), isComplete: true }),
    hasGroup: async () => true,
    groups: async () => new Map(Object.entries(groups)),
    createGroup: (group, gid) => update(() => Object.assign(groups, { [group]: gid })),
    removeGroup: (group) => update(() => delete groups[group]),
    create: (name, account) =>
      update(() => {
        accounts[name] = { ...account, gid: account.uid, groups: [] };
      }),
    remove: (name) => update(() => delete accounts[name]),
    setShell: (name, shell) => editAccount(name, () => ({ shell })),
    setHome: (name, home) => editAccount(name, () => ({ home })),
    setMember: (name, group, isMember) =>
      editAccount(name, ({ groups }) => ({
        groups: isMember ? [...groups, group] : groups.filter((other) => other !== group),
      })),
    async accessOf(name) {
      const { shell = "", groups = [] } = entryOf(accounts, name) ?? {};
      return { shell, groups: [...groups], expiry: "", wasPasswordLocked: false };
    },
    setAccess: (name, { shell, groups }) => editAccount(name, () => ({ shell, groups })),
    processesOf: async () => [],
    observeFolder: doNothing,
    repairFolder: doNothing,
    ensureSshFolder: doNothing,
    readKeys: doNothing,
    copyKeys: async () => "",
    restoreKeys: doNothing,
  };
}
