// Makes accounts and groups. A returning user gets the ids that own their files, and nobody else gets those.

import type { HostProfileSpec, User } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import type { Blocked, Step } from "../driver.js";
import type { AccountDatabase } from "../host/account-database.js";
import { withEntry } from "../with-entry.js";
import type { Folder, UserSystem } from "./account-store.js";
import { freeIds } from "./choose-id.js";
import { describeForeignHome, makeHome, NO_HOME } from "./homes.js";
import type { UsedIds } from "./used-ids.js";

const DEFAULT_SHELL = "/bin/bash";
const NO_SHELL = "/usr/sbin/nologin";

/**
 * What a removed user left behind. The ids are those to give back, and are undefined if someone else has them by now.
 */
type FormerIdentity = Readonly<{
  home: string;
  folder: Folder | undefined;
  uid: number | undefined;
  gid: number | undefined;
}>;

type IdWishes = Readonly<{ preferredId?: number; isSystem?: boolean | undefined }>;

/** Each plan has one of these, so that the host's files are searched at most once for all of its steps. */
export class NewAccounts {
  readonly #system: UserSystem;
  /** The ids that the profile gives to accounts and groups, which no other may take first. */
  readonly #declaredIds: Readonly<Record<AccountDatabase, readonly number[]>>;
  #usedIds: Promise<UsedIds> | undefined;

  constructor(system: UserSystem, { users, groups }: HostProfileSpec) {
    this.#system = system;
    this.#declaredIds = {
      passwd: Object.values(users).flatMap(({ uid }) => uid ?? []),
      group: Object.values(groups).flatMap(({ gid }) => gid ?? []),
    };
  }

  async plan(name: string, user: User): Promise<Step | Blocked> {
    const { accounts } = this.#system;
    const holder = user.uid === undefined ? undefined : await accounts.nameOf("passwd", user.uid);
    if (holder !== undefined)
      return { target: name, message: `the uid ${user.uid} belongs to ${holder}; choose another` };

    const { home, folder, uid } = await this.#findFormerIdentity(name, user);
    const owner = folder && folder.uid !== 0 ? await accounts.nameOf("passwd", folder.uid) : undefined;
    // A home that the profile names may well be a folder that another account owns.
    if (owner !== undefined && owner !== name && user.home === undefined) {
      const remedy = "move it away, or give that account another uid";
      return { target: name, message: `${describeForeignHome(home, owner)}; ${remedy}` };
    }

    const otherHome = await this.#findOtherFormerHome(name, uid);
    if (otherHome) {
      const message = `its earlier uid ${uid} also owns ${otherHome}, another removed user's home; chown that to a free uid`;
      return { target: name, message };
    }
    const detail = uid === undefined || user.uid !== undefined ? "" : `with its earlier uid ${uid}`;
    return { action: "create", target: name, detail, apply: () => this.#create(name, user) };
  }

  async ensureGroup(group: string, wishes: IdWishes = {}): Promise<void> {
    if (!(await this.#system.accounts.hasGroup(group))) await this.createGroup(group, wishes);
  }

  async createGroup(group: string, wishes: IdWishes): Promise<void> {
    await this.#system.accounts.createGroup(group, await this.#freshId("group", group, wishes));
  }

  /** The home's owner counts for more than the notes, which lack the accounts that other programs have removed. */
  async #findFormerIdentity(name: string, user: User): Promise<FormerIdentity> {
    const { accounts, notes } = this.#system;
    const former = entryOf(notes.values.formerAccounts ?? {}, name);
    const formerFolder = former && (await accounts.observeFolder(former.home));
    const hasFormerHome = former !== undefined && formerFolder?.uid === former.uid;
    const newHome = user.system ? NO_HOME : `${(await accounts.defaults()).homes}/${name}`;
    const home = user.home ?? (hasFormerHome ? former.home : newHome);
    const folder = home === NO_HOME ? undefined : await accounts.observeFolder(home);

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

  async #create(name: string, user: User): Promise<void> {
    const { accounts, notes } = this.#system;
    const isSystem = user.system === true;
    const { home, folder, ...former } = await this.#findFormerIdentity(name, user);
    const uid = user.uid ?? former.uid ?? (await this.#freshId("passwd", name, { isSystem }));
    if (former.gid !== undefined && !(await accounts.hasGroup(name))) await accounts.createGroup(name, former.gid);
    await this.ensureGroup(name, { preferredId: uid, isSystem });
    await accounts.create(name, { uid, home, shell: user.shell || (isSystem ? NO_SHELL : DEFAULT_SHELL) }, isSystem);

    const account = (await accounts.all()).get(name);
    if (account && isSystem && folder === undefined) await makeHome(accounts, account);
    // useradd leaves a home that exists as it is, such as a mount point or a folder that was made for a file. One that
    // the profile names may be a folder of the system, so that stays root's.
    if (account && folder?.uid === 0 && user.home === undefined) {
      await accounts.repairFolder(home, { uid: account.uid, gid: account.gid, mode: folder.mode });
    }
    await notes.change(({ formerAccounts }) => ({ formerAccounts: withEntry(formerAccounts, name, undefined) }));
  }

  async #freshId(database: AccountDatabase, name: string, { preferredId, isSystem }: IdWishes): Promise<number> {
    const { accounts, notes } = this.#system;
    this.#usedIds ??= accounts.findUsedIds();
    const { uids, gids, isComplete } = await this.#usedIds;
    const former = Object.values(notes.values.formerAccounts ?? {});
    const used =
      database === "passwd"
        ? new Set([...uids, ...this.#declaredIds.passwd, ...former.map(({ uid }) => uid)])
        : new Set([...gids, ...this.#declaredIds.group, ...former.map(({ gid }) => gid)]);

    const isPreferredFree = preferredId !== undefined && !used.has(preferredId);
    if (isPreferredFree && (await this.#ifFree(database, preferredId)) !== undefined) return preferredId;

    const { ranges, systemRanges } = await accounts.defaults();
    const range = (isSystem ? systemRanges : ranges)[database];
    for (const id of freeIds(name, { range, assigned: await accounts.assignedIds(database), used, isComplete })) {
      // A directory such as LDAP may know the id.
      if ((await this.#ifFree(database, id)) !== undefined) return id;
    }
    throw new Error(`every id from ${range.min} to ${range.max} is in use; widen the range in /etc/login.defs`);
  }
}
