// Finds out whose home a folder is in.

import { realpath, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { lookUpUser, type PasswdEntry, readPasswd } from "../host/account-database.js";

export type HomeOwner = Pick<PasswdEntry, "uid" | "gid">;

/** The ids that useradd gives to people. Other accounts name folders such as /var/www and /nonexistent as homes. */
const FIRST_PERSON_UID = 1000;
const LAST_PERSON_UID = 60_000;

function homeOf({ home }: PasswdEntry): string | undefined {
  return home.startsWith("/") ? resolve(home) : undefined;
}

/** Finds the nearest home at or above a path without links. A folder counts as a home only if its account owns it. */
async function findEnclosingHomeOwner(folder: string): Promise<HomeOwner | undefined> {
  if (folder === "/") return undefined;

  const { uid } = await stat(folder);
  const account = uid === 0 ? undefined : await lookUpUser(uid);
  const home = account && homeOf(account);
  if (home && (await realpath(home).catch(() => undefined)) === folder) return account;
  return findEnclosingHomeOwner(dirname(folder));
}

/**
 * Resolves to who should own a folder that is about to be made at `path`, in `parent`, or undefined outside the homes.
 */
export async function homeOwnerOf(path: string, parent: string): Promise<HomeOwner | undefined> {
  const people = (await readPasswd()).filter(({ uid }) => uid >= FIRST_PERSON_UID && uid <= LAST_PERSON_UID);
  const resident = path === "/nonexistent" ? undefined : people.find((person) => homeOf(person) === path);
  return resident ?? findEnclosingHomeOwner(await realpath(parent));
}
