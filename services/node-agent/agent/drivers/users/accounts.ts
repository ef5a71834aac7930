import { constants, existsSync } from "node:fs";
import { link, lstat, open, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { namesIn, readText, unlessMissing } from "../../../../../libs/base/files.js";
import { run, tryRun } from "../../../../../libs/base/programs.js";
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import { atSafePath, openFolder } from "../files/folders.js";
import { lookUpId, readGroups, readLocalIds, readPasswd, readShadow } from "../host/account-database.js";
import type { AccountDefaults, Accounts, Folder, LocalAccount } from "./account-store.js";
import type { IdRange } from "./choose-id.js";
import { keysPath } from "./ssh-keys.js";
import { findUsedIds } from "./used-ids.js";

const MAX_KEYS_BYTES = 4 * 1024 * 1024;

async function readDefaults(): Promise<AccountDefaults> {
  const definitions = (await readText("/etc/login.defs")) ?? "";
  const numberOf = (name: string, otherwise: number): number =>
    Number(new RegExp(`^\\s*${name}\\s+(\\d+)`, "m").exec(definitions)?.[1] ?? otherwise);
  const rangeOf = (id: string): IdRange => ({ min: numberOf(`${id}_MIN`, 1000), max: numberOf(`${id}_MAX`, 60_000) });
  const homes = /^HOME=(\/.*?)\/*$/m.exec((await readText("/etc/default/useradd")) ?? "")?.[1] ?? "/home";
  const systemRangeOf = (id: string): IdRange => ({
    min: numberOf(`SYS_${id}_MIN`, 101),
    max: numberOf(`SYS_${id}_MAX`, 999),
  });
  return {
    homes,
    ranges: { passwd: rangeOf("UID"), group: rangeOf("GID") },
    systemRanges: { passwd: systemRangeOf("UID"), group: systemRangeOf("GID") },
  };
}

/** As for userdel, a process counts if its real, effective or saved uid is this one. */
async function processesOf(uid: number): Promise<number[]> {
  const pids: number[] = [];
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const status = (await readText(`/proc/${pid}/status`).catch(() => undefined)) ?? "";
    const uids = /^Uid:\s+(\d+)\s+(\d+)\s+(\d+)/m.exec(status)?.slice(1) ?? [];
    if (uids.includes(String(uid)) && (await sharesOurRoot(pid))) pids.push(Number(pid));
  }
  return pids;
}

/** A process in a container may have the same uid, and has nothing to do with the account. */
async function sharesOurRoot(pid: string): Promise<boolean> {
  const [agentRoot, processRoot] = await Promise.all([stat("/"), stat(`/proc/${pid}/root`).catch(() => undefined)]);
  return processRoot?.dev === agentRoot.dev && processRoot.ino === agentRoot.ino;
}

async function repairFolder(path: string, { uid, gid, mode }: Folder): Promise<void> {
  const folder = await openFolder(path);
  try {
    await folder.chown(uid, gid);
    await folder.chmod(mode);
  } finally {
    await folder.close();
  }
}

async function readAccounts(): Promise<Map<string, LocalAccount>> {
  const allGroups = await readGroups();
  const accounts = new Map<string, LocalAccount>();
  for (const { name, uid, gid, home, shell } of await readPasswd()) {
    const groups = allGroups.filter((group) => group.gid === gid || group.members.includes(name));
    accounts.set(name, { uid, gid, home, shell, groups: groups.map((group) => group.name) });
  }
  return accounts;
}

/** The accounts of a real host, managed with useradd and its companions. */
export const localAccounts: Accounts = {
  all: readAccounts,
  defaults: readDefaults,
  assignedIds: async (database) => (await readLocalIds(database)).map(({ id }) => id),
  nameOf: async (database, id) => (await lookUpId(database, String(id)))?.name,
  findUsedIds: async () => findUsedIds((await readDefaults()).homes),
  hasGroup: async (group) => (await readGroups()).some(({ name }) => name === group),
  groups: async () => new Map((await readGroups()).map(({ name, gid }) => [name, gid])),

  async removeGroup(group) {
    await run(["groupdel", "--", group]);
  },

  async createGroup(group, gid) {
    await run(["groupadd", `--gid=${gid}`, "--", group]);
  },
  async create(name, { uid, home, shell }, isSystem) {
    const options = [`--uid=${uid}`, `--gid=${name}`, `--home-dir=${home}`, `--shell=${shell}`];
    // No password matches `*`. The default, `!`, marks the account as locked, and sshd may then refuse its keys.
    const kind = isSystem ? ["--system", "--no-create-home"] : ["--create-home"];
    await run(["useradd", ...kind, "--password=*", ...options, "--", name]);
  },
  async remove(name) {
    await run(["userdel", "--", name]);
  },
  async setShell(name, shell) {
    await run(["usermod", `--shell=${shell}`, "--", name]);
  },
  async setHome(name, home) {
    await run(["usermod", `--home=${home}`, "--", name]);
  },

  async setMember(name, group, member) {
    await run(["gpasswd", member ? `--add=${name}` : `--delete=${name}`, "--", group]);
  },
  async accessOf(name) {
    const shell = (await readPasswd()).find((account) => account.name === name)?.shell ?? "";
    const { password, expiry } = await readShadow(name);
    const groups = (await readGroups()).filter(({ members }) => members.includes(name));
    return { shell, groups: groups.map((group) => group.name), expiry, wasPasswordLocked: password.startsWith("!") };
  },
  async setAccess(name, { shell, groups, expiry, wasPasswordLocked }) {
    const password = wasPasswordLocked ? "--lock" : "--unlock";
    const options = [password, "--expiredate", expiry, "--shell", shell, "--groups", groups.join(",")];
    await run(["usermod", ...options, "--", name]);
  },
  processesOf,
  async observeFolder(path) {
    // Root may not be allowed into a home on a share.
    const stats = await stat(path).catch(() => undefined);
    return stats?.isDirectory() ? { uid: stats.uid, gid: stats.gid, mode: stats.mode & 0o7777 } : undefined;
  },
  repairFolder,
  async ensureSshFolder({ home, uid, gid }) {
    const path = `${home}/.ssh`;
    if (await unlessMissing(lstat(path))) return;
    if (!existsSync(home)) throw new Error(`its home ${home} does not exist; make it, or leave sshKeys out`);
    await repairFolder(path, { uid, gid, mode: 0o700 });
    // Without its own SELinux label, sshd may not read it.
    if (existsSync("/sys/fs/selinux/enforce")) await tryRun(["restorecon", "--", path]);
  },
  async readKeys(account) {
    // The account's user controls this path, and may have put a pipe or a device there.
    const file = await unlessMissing(open(keysPath(account), constants.O_RDONLY | constants.O_NONBLOCK));
    if (file === undefined) return undefined;
    try {
      const stats = await file.stat();
      return stats.isFile() && stats.size <= MAX_KEYS_BYTES ? await file.readFile("utf8") : "";
    } finally {
      await file.close();
    }
  },
  async copyKeys(account) {
    const copy = `authorized_keys.before-oakum.${Date.now()}`;
    // A hard link keeps the owner, the mode and the label, and keeps a symbolic link as a link.
    await atSafePath(keysPath(account), (path) => link(path, join(dirname(path), copy)));
    return copy;
  },
  async restoreKeys(account, copy) {
    await atSafePath(keysPath(account), async (path) => {
      const copyPath = join(dirname(path), copy);
      // Without the copy, which its owner may have deleted, oakum's keys must go all the same.
      if (await unlessMissing(lstat(copyPath))) await rename(copyPath, path);
      else if ((await this.readKeys(account))?.startsWith(OWN_FILE_HEADER)) await rm(path);
    });
  },
};
