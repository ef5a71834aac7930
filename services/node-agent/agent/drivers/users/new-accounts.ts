// Makes accounts and groups. A returning user gets the ids that own their files, and nobody else gets those.

import { entryOf } from "../../../../../libs/api/labels.js";
import type { Blocked, Step } from "../driver.js";
import type { AccountDatabase } from "../host/account-database.js";
import { withEntry } from "../with-entry.js";
import type { Folder, UserSystem } from "./account-store.js";
import { freeIds } from "./choose-id.js";
import { describeForeignHome } from "./homes.js";
import type { UsedIds } from "./used-ids.js";

const DEFAULT_SHELL = "/bin/bash";

/**
 * What a removed user left behind. The ids are those to give back, and are undefined if someone else has them by now.
 */
type FormerIdentity = Readonly<{
  home: string;
  folder: Folder | undefined;
  uid: number | undefined;
  gid: number | undefined;
}>;

/** Each plan has one of these, so that the host's files are searched at most once for all of its steps. */
export class NewAccounts {
  readonly #system: UserSystem;
  #usedIds: Promise<UsedIds> | undefined;

  constructor(system: UserSystem) {
    this.#system = system;
  }

  async plan(name: string, shell: string): Promise<Step | Blocked> {
    const { accounts } = this.#system;
    const { home, folder, uid } = await this.#findFormerIdentity(name);
    const owner = folder && folder.uid !== 0 ? await accounts.nameOf("passwd", folder.uid) : undefined;
    if (owner !== undefined && owner !== name) {
      const remedy = "move it away, or give that account another uid";
      return { target: name, message: `${describeForeignHome(home, owner)}; ${remedy}` };
    }

    const otherHome = await this.#findOtherFormerHome(name, uid);
    if (otherHome) {
      const message = `its earlier uid ${uid} also owns ${otherHome}, another removed user's home; chown that to a free uid`;
      return { target: name, message };
    }
    const detail = uid === undefined ? "" : `with its earlier uid ${uid}`;
    return { action: "create", target: name, detail, apply: () => this.#create(name, shell || DEFAULT_SHELL) };
  }

  async ensureGroup(group: string, preferredId?: number): Promise<void> {
    const { accounts } = this.#system;
    if (await accounts.hasGroup(group)) return;
    await accounts.createGroup(group, await this.#freshId("group", group, preferredId));
  }

  /** The home's owner counts for more than the notes, which lack the accounts that other programs have removed. */
  async #findFormerIdentity(name: string): Promise<FormerIdentity> {
    const { accounts, notes } = this.#system;
    const former = entryOf(notes.values.formerAccounts ?? {}, name);
    const formerFolder = former && (await accounts.observeFolder(former.home));
    const hasFormerHome = former !== undefined && formerFolder?.uid === former.uid;
    const home = hasFormerHome ? former.home : `${(await accounts.defaults()).homes}/${name}`;
    const folder = hasFormerHome ? formerFolder : await accounts.observeFolder(home);

    const isOwnedByOtherUid = folder !== undefined && folder.uid !== 0 && folder.uid !== former?.uid;
    const ids = isOwnedByOtherUid ? folder : former;
    return { home, folder, uid: await this.#ifFree("passwd", ids?.uid), gid: await this.#ifFree("group", ids?.gid) };
  }

  /** Resolves to the home of another removed account that had the same uid, as release 0.1 let happen. */
  async #findOtherFormerHome(name: string, uid: number | undefined): Promise<string | undefined> {
    const { accounts, notes } = this.#system;
    for (const [other, former] of Object.entries(notes.values.formerAccounts ?? {})) {
      if (other === name || former.uid !== uid) continue;
      const folder = await accounts.observeFolder(former.home);
      if (folder?.uid === uid) return former.home;
    }
    return undefined;
  }

  /** Resolves to the id if no account or group has it. */
  async #ifFree(database: AccountDatabase, id: number | undefined): Promise<number | undefined> {
    if (id === undefined) return undefined;
    const owner = await this.#system.accounts.nameOf(database, id);
    return owner === undefined ? id : undefined;
  }

  async #create(name: string, shell: string): Promise<void> {
    const { accounts, notes } = this.#system;
    const former = await this.#findFormerIdentity(name);
    const uid = former.uid ?? (await this.#freshId("passwd", name));
    if (former.gid !== undefined && !(await accounts.hasGroup(name))) await accounts.createGroup(name, former.gid);
    await this.ensureGroup(name, uid);
    await accounts.create(name, { uid, home: former.home, shell });

    // useradd leaves a home that exists as it is, such as a mount point or a folder that was made for a file.
    const account = (await accounts.all()).get(name);
    if (account && former.folder?.uid === 0) {
      await accounts.repairFolder(former.home, { uid: account.uid, gid: account.gid, mode: former.folder.mode });
    }
    await notes.change(({ formerAccounts }) => ({ formerAccounts: withEntry(formerAccounts, name, undefined) }));
  }

  async #freshId(database: AccountDatabase, name: string, preferredId?: number): Promise<number> {
    const { accounts, notes } = this.#system;
    this.#usedIds ??= accounts.findUsedIds();
    const { uids, gids, isComplete } = await this.#usedIds;
    const former = Object.values(notes.values.formerAccounts ?? {});
    const used =
      database === "passwd"
        ? new Set([...uids, ...former.map(({ uid }) => uid)])
        : new Set([...gids, ...former.map(({ gid }) => gid)]);

    const isPreferredFree = preferredId !== undefined && !used.has(preferredId);
    if (isPreferredFree && (await this.#ifFree(database, preferredId)) !== undefined) return preferredId;

    const range = (await accounts.defaults()).ranges[database];
    for (const id of freeIds(name, { range, assigned: await accounts.assignedIds(database), used, isComplete })) {
      // A directory such as LDAP may know the id.
      if ((await this.#ifFree(database, id)) !== undefined) return id;
    }
    throw new Error(`every id from ${range.min} to ${range.max} is in use; widen the range in /etc/login.defs`);
  }
}
