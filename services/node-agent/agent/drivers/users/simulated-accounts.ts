import { entryOf } from "../../../../../libs/api/labels.js";
import type { Account, Accounts } from "./account-store.js";

type Change = (edit: () => unknown) => Promise<void>;

const RANGE = { min: 1000, max: 60_000 };

const nothing = async (): Promise<undefined> => undefined;

/** Accounts that have no files and no processes, and for which every group exists. */
export function simulatedAccounts(accounts: Record<string, Account>, change: Change): Accounts {
  const edit = (name: string, part: (account: Account) => Partial<Account>): Promise<void> =>
    change(() => {
      const account = entryOf(accounts, name);
      if (account) accounts[name] = { ...account, ...part(account) };
    });
  return {
    all: async () => new Map(Object.entries(accounts)),
    defaults: async () => ({ homes: "/home", ranges: { passwd: RANGE, group: RANGE } }),
    assignedIds: async () => Object.values(accounts).map(({ uid }) => uid),
    nameOf: async (_, id) => Object.entries(accounts).find(([, { uid }]) => uid === id)?.[0],
    findUsedIds: async () => ({ uids: new Set(), gids: new Set(), isComplete: true }),
    hasGroup: async () => true,
    createGroup: nothing,
    create: (name, account) =>
      change(() => Object.assign(accounts, { [name]: { ...account, gid: account.uid, groups: [] } })),
    remove: (name) => change(() => delete accounts[name]),
    setShell: (name, shell) => edit(name, () => ({ shell })),
    setMember: (name, group, member) =>
      edit(name, ({ groups }) => ({ groups: member ? [...groups, group] : groups.filter((other) => other !== group) })),
    async accessOf(name) {
      const { shell = "", groups = [] } = entryOf(accounts, name) ?? {};
      return { shell, groups: [...groups], expiry: "", wasPasswordLocked: false };
    },
    setAccess: (name, { shell, groups }) => edit(name, () => ({ shell, groups })),
    processesOf: async () => [],
    observeFolder: nothing,
    mendFolder: nothing,
    ensureSshFolder: nothing,
    readKeys: nothing,
    copyKeys: async () => "",
    restoreKeys: nothing,
  };
}
