import type { AccountDatabase } from "../host/account-database.js";
import type { FileStore } from "../host/file-store.js";
import type { AccessNotes, Notes } from "../host/notes.js";
import type { IdRange } from "./choose-id.js";
import type { UsedIds } from "./used-ids.js";

/** An account in /etc/passwd. `groups` includes its primary group. */
export type LocalAccount = Readonly<{
  uid: number;
  gid: number;
  home: string;
  shell: string;
  groups: readonly string[];
}>;
/** The owner and the mode of a folder. */
export type Folder = Readonly<{ uid: number; gid: number; mode: number }>;
/** The settings that decide whether someone can log in to an account, and what they may do. */
export type AccountAccess = Omit<AccessNotes, "keysCopy">;

type IdRanges = Readonly<Record<AccountDatabase, IdRange>>;

/** Where useradd puts homes, and the ids that it gives to people and to services. */
export type AccountDefaults = Readonly<{ homes: string; ranges: IdRanges; systemRanges: IdRanges }>;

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
  /** Finds the name that has an id. It also asks directories such as LDAP. */
  nameOf(database: AccountDatabase, id: number): Promise<string | undefined>;
  /** Finds the ids that own files or processes. It searches the host's files, which takes seconds. */
  findUsedIds(): Promise<UsedIds>;
  hasGroup(group: string): Promise<boolean>;
  /** Resolves to the id of each local group, by its name. */
  groups(): Promise<ReadonlyMap<string, number>>;
  createGroup(group: string, gid: number): Promise<void>;
  removeGroup(group: string): Promise<void>;
  /** Makes an account, and for a person also a home. A group of the same name has to exist. */
  create(name: string, account: Pick<LocalAccount, "uid" | "home" | "shell">, isSystem: boolean): Promise<void>;
  /** Removes an account, and keeps its home. */
  remove(name: string): Promise<void>;
  setShell(name: string, shell: string): Promise<void>;
  /** Changes which folder is the account's home. It moves nothing. */
  setHome(name: string, home: string): Promise<void>;
  setMember(name: string, group: string, member: boolean): Promise<void>;
  /** The result's `groups` leave out the primary one. */
  accessOf(name: string): Promise<AccountAccess>;
  setAccess(name: string, access: AccountAccess): Promise<void>;
  /** Resolves to the ids of the processes that run as this user. */
  processesOf(uid: number): Promise<number[]>;
  /** Resolves to undefined if there is no folder at the path. */
  observeFolder(path: string): Promise<Folder | undefined>;
  repairFolder(path: string, wanted: Folder): Promise<void>;
  /** Makes ~/.ssh as sshd wants it, unless it exists. */
  ensureSshFolder(account: LocalAccount): Promise<void>;
  /** Resolves to the text of the account's `authorized_keys`, or to undefined if there is none. */
  readKeys(account: LocalAccount): Promise<string | undefined>;
  /** Keeps `authorized_keys` as it is under a new name in the same folder, and resolves to that name. */
  copyKeys(account: LocalAccount): Promise<string>;
  restoreKeys(account: LocalAccount, copy: string): Promise<void>;
}

export type UserSystem = Readonly<{ accounts: Accounts; files: FileStore; notes: Notes }>;
