import type { Assignment, File, FirewallRule } from "../../../../../libs/api/index.js";
import { readJson, replaceFile } from "../../../../../libs/base/files.js";
import { Limiter } from "../../../../../libs/base/waiting.js";
import type { Goal } from "../driver.js";
import type { Attributes } from "./file-store.js";
import type { RefreshOutcome, WorkingSource } from "./package-sources.js";

type NoteLists = {
  /** The packages that oakum holds, as opposed to those that an administrator holds. */
  heldPackages: string[];
  /** The units that still have to be restarted because a file or a package has changed. */
  pendingRestarts: string[];
  /** The units that still have to be reloaded, for the same reason. */
  pendingReloads: string[];
  /** The commands that still have to run because an entry under their `onChange` has changed. */
  pendingCommands: string[];
  /** The units that oakum has masked, as opposed to those that an administrator has. */
  maskedUnits: string[];
  /** The files that hold a Secret although everybody can read them. No plan shows their text. */
  secretFiles: string[];
  /** Files whose check has not run since a package's version changed. */
  pendingChecks: string[];
  /** `AREA PATH` for each file that oakum made for its own purposes, and so may remove. */
  ownFiles: string[];
  /** `USER:GROUP` for each membership that oakum added. */
  memberships: string[];
};

/** The firewall rules that were last confirmed to leave the hub reachable. */
export type FirewallNotes = Readonly<{
  allow: Record<string, FirewallRule>;
  script: string;
  /** The digest of the script without its members. It is empty while no rules have been confirmed. */
  policy: string;
  /** The digest of the kernel's listing of the rules. */
  listing: string;
  /** The addresses in the script. The notes of release 0.1 lack them. */
  members?: Members | undefined;
  /** The policy that was undone because it cut off the hub. */
  rejected?: string | undefined;
}>;

/** How the host was before a change, for each thing that the change has touched. Files' copies are in `KeptFiles`. */
export type UndoNotes = Readonly<{
  /** By path: the units to restart if the file has to be put back. */
  files: Record<string, string[]>;
  /** By path: the units to reload then. */
  reloads?: Record<string, string[]>;
  /** By path: the directories and files of which the change touches only the mode and the owner. */
  attributes?: Record<string, Attributes>;
  /** By unit. `isStopped` is true if the change has stopped it on purpose, so that it need not stay up. */
  units: Record<string, Readonly<{ ran: boolean; enabled?: boolean | undefined; isStopped?: boolean }>>;
  sysctls: Record<string, string>;
}>;

/** A change that has not proved itself yet. */
export type TrialNotes = Readonly<{
  /** The state before it, as an encoded Assignment in base64. It holds Secrets. A new machine has none. */
  before?: string | undefined;
  /** The ids of the checks that passed before it. */
  passed: string[];
  /** The ids of the checks and problems that failed before it, and so say nothing about it. */
  excused: string[];
  /** Whether any step has been tried. */
  hasActed: boolean;
  undo: UndoNotes;
  /** Set once the host has to roll back. `attempt` identifies the failed attempt, which is not repeated. */
  failure?: Readonly<{ attempt: string; area: string; target: string; message: string; isUndone: boolean }> | undefined;
}>;

/** A start or a restart that oakum has begun, and has not yet seen succeed. */
export type PendingStart = Readonly<{
  bootId: string;
  begunAtMs: number;
  /** Why the last try that has ended failed. */
  failure?: string | undefined;
  /** This is true if no try has been made since that failure. */
  hasFailed?: boolean;
  /** This is true if the restart is for replaced libraries, and so is needed even if no profile names the unit. */
  isForLibraries?: boolean | undefined;
}>;

/** How an account was before its access was taken away, in case it is declared again before it can be removed. */
export type AccessNotes = Readonly<{
  shell: string;
  groups: string[];
  /** As in /etc/shadow: a number of days, or empty for never. */
  expiry: string;
  wasPasswordLocked: boolean;
  /** The name under which its `authorized_keys` was set aside. */
  keysCopy?: string | undefined;
}>;

/**
 * What the agent has to remember because it cannot be observed on the host. These keys are stored, so they never
 * change.
 */
export type NoteValues = NoteLists & {
  firewall?: FirewallNotes | undefined;
  /** True from a change of repositories until the package lists have been fetched. */
  staleLists?: boolean;
  /** This is true while the package manager runs, and so after the agent has died in such a run. */
  installing?: boolean;
  /** By package: the pinned version that oakum itself last installed. */
  installedPins?: Record<string, string>;
  /** Set from a change of packages until the services that use their old files have been looked for. */
  replacedFiles?: "libraries" | "programs" | undefined;
  staleServices?: StaleService[];
  /** The accounts whose `authorized_keys` oakum has written. `inherited` has the lines whose keys were there before. */
  authorisedKeys?: Record<string, Readonly<{ inherited: string[] }>>;
  /** By account: the name of the copy of `authorized_keys` that comes back when the host's loan ends. */
  keysBeforeLoan?: Record<string, Readonly<{ loan: string; copy: string }>>;
  /** By path: the links and other files of which a copy comes back when the host's loan ends. */
  originals?: Record<string, Readonly<{ restart: string[]; reload?: string[] }>> | undefined;
  /** By path: the files into which oakum has put blocks, with what follows when those are taken out again. */
  filesWithBlocks?: Record<string, Pick<File, "restart" | "reload" | "check">>;
  /** By command: the digest of the declaration that has been carried out, and whether that left its guards unmet. */
  commands?: Record<string, Readonly<{ digest: string; hasNotHelped?: boolean }>>;
  /** By question: the digest of the password that debconf has been given. Packages erase it once they have used it. */
  debconfPasswords?: Record<string, string>;
  /** By sysctl: what the kernel showed after it took a value that it prints differently, or not at all. */
  sysctlEchoes?: Record<string, Readonly<{ written: string; shown?: string | undefined }>>;
  /** By repository: the last declaration that worked on this host. */
  workingSources?: Record<string, WorkingSource>;
  /** The last fetch of the package lists, if it found dead sources. */
  failedRefresh?: RefreshOutcome | undefined;
  updatesCheckedAtMs?: number;
  /** By package: why its update has failed. That counts for as long as the package is unfinished. */
  failedUpdates?: Record<string, string> | undefined;
  /** When the agent last looked for extended versions of the fetched keys that expire soon. */
  keysCheckedAtMs?: number;
  /** The id of the boot in which an update came that needs a reboot. */
  rebootOwedIn?: string;
  /** The version that each unit's current run was started from. */
  runningVersions?: Record<string, Readonly<{ run: string; version: string }>>;
  /** The id of the last permit that the host has used and given back. */
  spentPermit?: string;
  /** This is true if that permit's trial did not show that the change works. */
  spentWithoutProof?: boolean;
  trial?: TrialNotes | undefined;
  /** The addresses that the firewall rules of the last permitted state let in, in case the host rolls back to them. */
  permittedAddresses?: Pick<Assignment, "clusterAddresses" | "selectedAddresses">;
  /** The digest of each probe that the host has taken on, by name. */
  probes?: Record<string, string>;
  /** The id of the boot in which each one-time unit was last run, or a unit was skipped by its condition. */
  ranOnceIn?: Record<string, string>;
  pendingStarts?: Record<string, PendingStart>;
  /** `package NAME` or `file PATH` for each entry that needs a restart of a unit that does not exist. */
  misnamedRestarts?: string[];
  /** By alias: the unit's own name. Disabling a unit removes its aliases. */
  unitAliases?: Record<string, string>;
  /** True on a node that has been outside oakum's clusters, until oakum manages the API's address on it again. */
  wasReleased?: boolean | undefined;
  /** The accounts that oakum has removed, whose ids no other account gets. */
  formerAccounts?: Record<string, Readonly<{ uid: number; gid: number; home: string }>>;
  /** The accounts that are locked until they can be removed, each with the access that it had. */
  lockedAccounts?: Record<string, AccessNotes>;
};

/** Keeps the notes in one JSON file. Each change is on disk before it shows in `values`. */
export class Notes {
  readonly #path: string | undefined;
  readonly #lock = new Limiter(1);
  #values: NoteValues;

  /** With no path, the notes last only as long as the object. */
  constructor(path?: string, stored: Partial<NoteValues> = {}) {
    this.#path = path;
    const lists: NoteLists = {
      heldPackages: [],
      pendingRestarts: [],
      pendingReloads: [],
      pendingCommands: [],
      maskedUnits: [],
      secretFiles: [],
      pendingChecks: [],
      ownFiles: [],
      memberships: [],
    };
    this.#values = { ...lists, ...stored };
  }

  static async open(path: string): Promise<Notes> {
    return new Notes(path, await readJson<NoteValues>(path));
  }

  get values(): Readonly<NoteValues> {
    return this.#values;
  }

  change(edit: (values: Readonly<NoteValues>) => Partial<NoteValues>): Promise<void> {
    return this.#lock.run(async () => {
      const next = { ...this.#values, ...edit(this.#values) };
      if (this.#path) await replaceFile(this.#path, JSON.stringify(next));
      this.#values = next;
    });
  }

  async add(list: keyof NoteLists, names: readonly string[]): Promise<void> {
    if (names.every((name) => this.#values[list].includes(name))) return;
    await this.change((values) => ({ [list]: [...new Set([...values[list], ...names])] }));
  }

  async remove(list: keyof NoteLists, names: readonly string[]): Promise<void> {
    if (!names.some((name) => this.#values[list].includes(name))) return;
    await this.change((values) => ({ [list]: values[list].filter((name) => !names.includes(name)) }));
  }

  /**
   * Adds names to a list before `work` starts, so that a crash cannot lose them, and removes them again if it fails.
   */
  async addBefore(list: keyof NoteLists, names: readonly string[], work: () => Promise<void>): Promise<void> {
    const added = names.filter((name) => !this.#values[list].includes(name));
    await this.add(list, added);
    await work().catch(async (error: unknown) => {
      await this.remove(list, added);
      throw error;
    });
  }
}

/** One run of a service that uses a file which has since been replaced. */
export type StaleService = Readonly<{
  unit: string;
  run: string;
  file: string;
  /** This is false where systemd refuses a restart, or where a restart would run a job again. */
  restartable: boolean;
}>;

/** The addresses in firewall rules that change as hosts come and go. */
export type Members = Pick<Goal, "clusterAddresses" | "selectedAddresses">;
