// Reads the host's users and groups, from /etc/passwd and /etc/group or through getent.
import { readFile } from "node:fs/promises";
import { tryRun } from "../../../../../libs/base/programs.js";

export type AccountDatabase = "passwd" | "group";

export type PasswdEntry = Readonly<{ name: string; uid: number; gid: number; home: string; shell: string }>;

/** `members` are the users that have it as a supplementary group. */
export type GroupEntry = Readonly<{ name: string; gid: number; members: readonly string[] }>;

/** What users and groups have in common. */
export type NamedId = Readonly<{ name: string; id: number }>;

function parseRows(text: string): string[][] {
  const lines = text.split("\n").filter((line) => line !== "");
  return lines.map((line) => line.split(":"));
}

export function parsePasswd(text: string): PasswdEntry[] {
  return parseRows(text).map(([name = "", _password, uid, gid, _comment, home = "", shell = ""]) => ({
    name,
    uid: Number(uid),
    gid: Number(gid),
    home,
    shell,
  }));
}

export function parseGroups(text: string): GroupEntry[] {
  return parseRows(text).map(([name = "", _password, gid, members = ""]) => ({
    name,
    gid: Number(gid),
    members: members.split(",").filter(Boolean),
  }));
}

function parseIds(text: string): NamedId[] {
  return parseRows(text).map(([name = "", _password, id]) => ({ name, id: Number(id) }));
}

export async function readPasswd(): Promise<PasswdEntry[]> {
  return parsePasswd(await readFile("/etc/passwd", "utf8"));
}

export async function readGroups(): Promise<GroupEntry[]> {
  return parseGroups(await readFile("/etc/group", "utf8"));
}

export async function readLocalIds(database: AccountDatabase): Promise<NamedId[]> {
  return parseIds(await readFile(`/etc/${database}`, "utf8"));
}

/** Resolves to a user's password hash and expiry date, as /etc/shadow spells them. */
export async function readShadow(name: string): Promise<{ password: string; expiry: string }> {
  const rows = parseRows(await readFile("/etc/shadow", "utf8"));
  const row = rows.find(([rowName]) => rowName === name);
  return { password: row?.[1] ?? "", expiry: row?.[7] ?? "" };
}

/** getent also knows the accounts of a directory such as LDAP. It prints nothing for an unknown key. */
async function getent(database: AccountDatabase, key: string): Promise<string> {
  const { stdout } = await tryRun(["getent", database, "--", key]);
  return stdout;
}

/** Looks up a user or a group by its name or its id, in the local files and in any directory. */
export async function lookUpId(database: AccountDatabase, key: string): Promise<NamedId | undefined> {
  return parseIds(await getent(database, key))[0];
}

/** Looks up a user by its name or its id, in the local files and in any directory. */
export async function lookUpUser(key: number | string): Promise<PasswdEntry | undefined> {
  return parsePasswd(await getent("passwd", String(key)))[0];
}

/** The local files are read first, which saves starting a program in every pass. */
export async function accountId(database: AccountDatabase, name: string): Promise<number | undefined> {
  if (name === "root") return 0;
  if (/^\d+$/.test(name)) return Number(name);

  const local = (await readLocalIds(database)).find((entry) => entry.name === name);
  const entry = local ?? (await lookUpId(database, name));
  return entry?.id;
}

/** An empty name stands for `currentId`. */
export async function requiredId(database: AccountDatabase, name: string, currentId: number): Promise<number> {
  const id = name === "" ? currentId : await accountId(database, name);
  if (id === undefined) throw new Error(`this host has no ${database === "passwd" ? "user" : "group"} named ${name}`);
  return id;
}
