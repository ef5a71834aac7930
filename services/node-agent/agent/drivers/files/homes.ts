// Tells whose home a folder is in.
import { readFile, realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { tryRun } from "../../../../../libs/base/programs.js";

export type HomeOwner = Readonly<{ uid: number; gid: number; home: string }>;

/** The ids that useradd gives to people. Other accounts name folders such as /var/www and /nonexistent as homes. */
const PEOPLE = { firstUid: 1000, lastUid: 60_000 };

function parseAccounts(passwd: string): HomeOwner[] {
  return passwd.split("\n").flatMap((line) => {
    const [, , uid, gid, , home] = line.split(":");
    return home?.startsWith("/") ? { uid: Number(uid), gid: Number(gid), home: resolve(home) } : [];
  });
}

/** The nearest home at or above a path without links. A folder counts as a home only if its account owns it. */
async function enclosingHome(folder: string): Promise<HomeOwner | undefined> {
  if (folder === "/") return undefined;
  const { uid } = await stat(folder);
  // getent also knows the accounts of a directory such as LDAP.
  const accounts = uid === 0 ? [] : parseAccounts((await tryRun(["getent", "passwd", String(uid)])).stdout);
  for (const account of accounts) {
    if ((await realpath(account.home).catch(() => undefined)) === folder) return account;
  }
  return enclosingHome(dirname(folder));
}

/** Who should own a folder that is about to be made at `path`, in `parent`. Undefined outside the homes. */
export async function homeOwnerOf(path: string, parent: string): Promise<HomeOwner | undefined> {
  const people = parseAccounts(await readFile("/etc/passwd", "utf8")).filter(
    ({ uid }) => uid >= PEOPLE.firstUid && uid <= PEOPLE.lastUid,
  );
  const resident = people.find(({ home }) => home === path && home !== "/nonexistent");
  return resident ?? enclosingHome(await realpath(parent));
}
