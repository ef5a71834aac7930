import { constants, existsSync } from "node:fs";
import { link, lstat, open, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { unlessMissing } from "../../../../libs/base/files.js";
import { run, tryRun } from "../../../../libs/base/programs.js";
import { atSafePath, openFolder } from "../files/folders.js";
import { OWN_FILE_HEADER } from "../files/own-files.js";
import { keysPath } from "./ssh-keys.js";
import type { Account, Accounts } from "./users.js";

const MAX_KEYS_BYTES = 4 * 1024 * 1024;

async function rowsOf(path: string): Promise<string[][]> {
  return (await readFile(path, "utf8")).split("\n").flatMap((line) => (line === "" ? [] : [line.split(":")]));
}

const hasGroup = async (group: string): Promise<boolean> =>
  (await rowsOf("/etc/group")).some(([name]) => name === group);

export const localAccounts: Accounts = {
  async all() {
    const groups = await rowsOf("/etc/group");
    const entries = (await rowsOf("/etc/passwd")).map(
      ([name = "", , uid, gid, , home = "", shell = ""]): [string, Account] => {
        const own = groups.filter(([, , id, members = ""]) => id === gid || members.split(",").includes(name));
        return [name, { uid: Number(uid), gid: Number(gid), home, shell, groups: own.map(([group = ""]) => group) }];
      },
    );
    return new Map(entries);
  },
  async create(name, shell) {
    const group = (await hasGroup(name)) ? `--gid=${name}` : "--user-group";
    // No password matches `*`. The default, `!`, marks the account as locked, and sshd may then refuse its keys.
    await run(["useradd", "--create-home", "--password=*", group, `--shell=${shell}`, "--", name]);
  },
  remove: async (name) => void (await run(["userdel", "--", name])),
  setShell: async (name, shell) => void (await run(["usermod", `--shell=${shell}`, "--", name])),
  async setMember(name, group, member) {
    if (member && !(await hasGroup(group))) await run(["groupadd", "--", group]);
    await run(["gpasswd", member ? `--add=${name}` : `--delete=${name}`, "--", group]);
  },
  async ensureSshFolder({ home, uid, gid }) {
    const path = `${home}/.ssh`;
    if (await unlessMissing(lstat(path))) return;
    if (!existsSync(home)) throw new Error(`its home ${home} does not exist; make it, or leave sshKeys out`);
    const folder = await openFolder(path);
    await folder
      .chmod(0o700)
      .then(() => folder.chown(uid, gid))
      .finally(() => folder.close());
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
