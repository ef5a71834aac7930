// sshd ignores an account's keys if others own its home or ~/.ssh, or can write to them (StrictModes).
import { basename } from "node:path";
import type { Blocked, Step } from "../driver.js";
import type { Accounts, Folder, LocalAccount } from "./account-store.js";

const WRITABLE_BY_OTHERS = 0o022;
const OPEN_TO_OWNER = 0o700;
const SEARCHABLE_BY_OWNER = 0o100;
const SEARCHABLE_BY_ALL = 0o001;

export type HomePlan = Readonly<{ steps: Step[]; blocked: Blocked[] }>;

export function describeForeignHome(home: string, owner: string): string {
  return `its home ${home} belongs to ${owner}`;
}

const formatMode = (mode: number): string => mode.toString(8).padStart(4, "0");

/** sshd accepts a folder of root's, but reads the keys as the user. */
function isRootsAndUsable({ uid, mode }: Folder): boolean {
  return uid === 0 && (mode & SEARCHABLE_BY_ALL) !== 0 && (mode & WRITABLE_BY_OTHERS) === 0;
}

function mendSteps(accounts: Accounts, name: string, path: string, seen: Folder, wanted: Folder): Step[] {
  const changes: string[] = [];
  if (seen.uid !== wanted.uid) changes.push(`owner ${seen.uid} → ${name}`);
  if (seen.mode !== wanted.mode) changes.push(`mode ${formatMode(seen.mode)} → ${formatMode(wanted.mode)}`);
  if (changes.length === 0) return [];
  const detail = `${changes.join(", ")}, or sshd ignores the keys of ${name}`;
  return [{ action: "mend", target: path, detail, apply: () => accounts.repairFolder(path, wanted) }];
}

/** A home of somebody else's is only reported, as oakum cannot tell whose the files in it are. */
export async function planHome(
  accounts: Accounts,
  name: string,
  account: LocalAccount,
  hasKeys: boolean,
): Promise<HomePlan> {
  const { uid, gid, home } = account;
  const blocked = (message: string): HomePlan => ({ steps: [], blocked: [{ target: name, message }] });
  // A service's account may well have a folder of another's for its home.
  const isOwnHome = basename(home) === name && home.startsWith("/home/");
  const folder = hasKeys || isOwnHome ? await accounts.observeFolder(home) : undefined;
  if (folder === undefined) return { steps: [], blocked: [] };
  if (folder.uid !== uid && folder.uid !== 0) {
    const owner = (await accounts.nameOf("passwd", folder.uid)) ?? `uid ${folder.uid}`;
    const remedy = `if the files are ${name}'s, run: chown -R --from=${folder.uid} ${name}: ${home}`;
    return blocked(`${describeForeignHome(home, owner)}; ${remedy}`);
  }
  if (!hasKeys) return { steps: [], blocked: [] };
  if (folder.uid !== uid && !isRootsAndUsable(folder)) {
    const cause = `${describeForeignHome(home, "root")} and has mode ${formatMode(folder.mode)}, so sshd ignores its keys`;
    return blocked(`${cause}; give the folder to ${name}, or mode 0755`);
  }

  const strict = (mode: number): number => (mode & ~WRITABLE_BY_OTHERS) | SEARCHABLE_BY_OWNER;
  const steps =
    folder.uid === uid ? mendSteps(accounts, name, home, folder, { ...folder, mode: strict(folder.mode) }) : [];
  const sshPath = `${home}/.ssh`;
  const ssh = await accounts.observeFolder(sshPath);
  const isAccepted = ssh === undefined || isRootsAndUsable(ssh) || (ssh.uid === uid && ssh.mode === strict(ssh.mode));
  if (!isAccepted) steps.push(...mendSteps(accounts, name, sshPath, ssh, { uid, gid, mode: OPEN_TO_OWNER }));
  return { steps, blocked: [] };
}
