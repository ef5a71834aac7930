import type { FileStore } from "../host/file-store.js";
import type { AccessNotes, Notes } from "../host/notes.js";
import type { IdRange } from "./choose-id.js";
import type { UsedIds } from "./used-ids.js";

/** `groups` includes its primary group. */
export type LocalAccount = Readonly<{
  uid: number;
  gid: number;
  home: string;
  shell: string;
  groups: readonly string[];
}>;
export type AccountDatabase = "passwd" | "group";
export type Folder = Readonly<{ uid: number; gid: number; mode: number }>;
export type AccountAccess = Omit<AccessNotes, "keysCopy">;

/** Where useradd puts homes, and the ids that it gives to people. */
export type AccountDefaults = Readonly<{ homes: string; ranges: Readonly<Record<AccountDatabase, IdRange>> }>;

/** An account that nobody can log in to or act as: it expired on the second day of 1970. */
export const NO_ACCESS: AccountAccess = {
  shell: "/usr/sbin/nologin",
  groups: [],
  expiry: "1",
  wasPasswordLocked: true,
};

/** The host's local accounts. */
export interface Accounts {
  all(): Promise<ReadonlyMap<string, LocalAccount>>;
  defaults(): Promise<AccountDefaults>;
  assignedIds(database: AccountDatabase): Promise<number[]>;
  /** It also asks directories such as LDAP. */
  nameOf(database: AccountDatabase, id: number): Promise<string | undefined>;
  /** It searches the host's files, which takes seconds. */
  findUsedIds(): Promise<UsedIds>;
  hasGroup(group: string): Promise<boolean>;
  createGroup(group: string, gid: number): Promise<void>;
  /** The group of the same name has to exist. */
  create(name: string, account: Pick<LocalAccount, "uid" | "home" | "shell">): Promise<void>;
  /** The home is kept. */
  remove(name: string): Promise<void>;
  setShell(name: string, shell: string): Promise<void>;
  setMember(name: string, group: string, member: boolean): Promise<void>;
  /** Its `groups` are those besides the primary one. */
  accessOf(name: string): Promise<AccountAccess>;
  setAccess(name: string, access: AccountAccess): Promise<void>;
  /** The ids of the processes that run as this user. */
  processesOf(uid: number): Promise<number[]>;
  /** Undefined if there is no folder at the path. */
  observeFolder(path: string): Promise<Folder | undefined>;
  repairFolder(path: string, wanted: Folder): Promise<void>;
  /** Makes ~/.ssh as sshd wants it, unless it exists. */
  ensureSshFolder(account: LocalAccount): Promise<void>;
  /** The text of its `authorized_keys`. Undefined if there is none. */
  readKeys(account: LocalAccount): Promise<string | undefined>;
  /** Keeps `authorized_keys` as it is under a new name in the same folder, and resolves to that name. */
  copyKeys(account: LocalAccount): Promise<string>;
  restoreKeys(account: LocalAccount, copy: string): Promise<void>;
}

export type UserSystem = Readonly<{ accounts: Accounts; files: FileStore; notes: Notes }>;
