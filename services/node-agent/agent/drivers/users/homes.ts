// sshd ignores an account's keys if others own its home or ~/.ssh, or can write to them (StrictModes).

import { basename } from "node:path";
import type { Blocked, Step } from "../driver.js";
import { formatMode } from "../host/file-store.js";
import type { Accounts, Folder, LocalAccount } from "./account-store.js";

const WRITABLE_BY_OTHERS = 0o022;
const OPEN_TO_OWNER = 0o700;
const SEARCHABLE_BY_OWNER = 0o100;
const SEARCHABLE_BY_ALL = 0o001;

/** This is the home of an account that has none. */
export const NO_HOME = "/nonexistent";

/** A service's home has nothing private at first, and other services, such as a web server, often have to get into it. */
export async function makeHome(accounts: Accounts, { home, uid, gid }: LocalAccount, mode = 0o755): Promise<void> {
  if (home !== NO_HOME) await accounts.repairFolder(home, { uid, gid, mode });
}

export function describeForeignHome(home: string, owner: string): string {
  return `its home ${home} belongs to ${owner}`;
}

/** sshd accepts a folder that root owns, but it reads the keys as the user. */
function isUsableRootFolder({ uid, mode }: Folder): boolean {
  return uid === 0 && (mode & SEARCHABLE_BY_ALL) !== 0 && (mode & WRITABLE_BY_OTHERS) === 0;
}

/** Returns the nearest mode that sshd accepts on a user's own folder. */
function strictMode(mode: number): number {
  return (mode & ~WRITABLE_BY_OTHERS) | SEARCHABLE_BY_OWNER;
}

function repairSteps(accounts: Accounts, name: string, path: string, observed: Folder, wanted: Folder): Step[] {
  const changes: string[] = [];
  if (observed.uid !== wanted.uid) changes.push(`owner ${observed.uid} → ${name}`);
  if (observed.mode !== wanted.mode) changes.push(`mode ${formatMode(observed.mode)} → ${formatMode(wanted.mode)}`);
  if (changes.length === 0) return [];

  const detail = `${changes.join(", ")}, or sshd ignores the keys of ${name}`;
  return [{ action: "repair", target: path, detail, apply: () => accounts.repairFolder(path, wanted) }];
}

async function sshFolderSteps(accounts: Accounts, name: string, { uid, gid, home }: LocalAccount): Promise<Step[]> {
  const path = `${home}/.ssh`;
  const folder = await accounts.observeFolder(path);
  if (folder === undefined || isUsableRootFolder(folder)) return [];
  if (folder.uid === uid && folder.mode === strictMode(folder.mode)) return [];
  return repairSteps(accounts, name, path, folder, { uid, gid, mode: OPEN_TO_OWNER });
}

/** Checks an account's home. One that somebody else owns is only reported, as oakum cannot tell whose its files are. */
export async function planHome(
  accounts: Accounts,
  name: string,
  account: LocalAccount,
  hasKeys: boolean,
): Promise<(Step | Blocked)[]> {
  const { uid, home } = account;
  // The home of a service's account may well be a folder that another account owns.
  const isPersonalHome = basename(home) === name && home.startsWith("/home/");
  const folder = hasKeys || isPersonalHome ? await accounts.observeFolder(home) : undefined;
  if (folder === undefined) return [];

  if (folder.uid !== uid && folder.uid !== 0) {
    const owner = (await accounts.nameOf("passwd", folder.uid)) ?? `uid ${folder.uid}`;
    const remedy = `if the files are ${name}'s, run: chown -R --from=${folder.uid} ${name}: ${home}`;
    return [{ target: name, message: `${describeForeignHome(home, owner)}; ${remedy}` }];
  }
  if (!hasKeys) return [];

  if (folder.uid === uid) {
    const homeSteps = repairSteps(accounts, name, home, folder, { ...folder, mode: strictMode(folder.mode) });
    return [...homeSteps, ...(await sshFolderSteps(accounts, name, account))];
  }
  if (isUsableRootFolder(folder)) return sshFolderSteps(accounts, name, account);

  const cause = `${describeForeignHome(home, "root")} and has mode ${formatMode(folder.mode)}, so sshd ignores its keys`;
  return [{ target: name, message: `${cause}; give the folder to ${name}, or mode 0755` }];
}
