import { randomBytes } from "node:crypto";
import type { Installation as InstallationMessage, StoredAuthority } from "../../api/index.js";
import { DEFAULT_PROJECT, installationKind, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { Wakeup } from "../../base/waiting.js";
import { Authority } from "../../pki/authority.js";
import type { Keyring } from "../../secrets/keyring.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { create, update } from "../../store/writes.js";

export type InstallationRecord = Whole<InstallationMessage>;

const INSTALLATION_NAME = "oakum";
/** The names under which the installation's own secrets are sealed. */
export const CA_KEY = "the CA's key";
export const SEED = "the seed";

/** An installation's current keys and state. Key rotations and the end of a restore reach it through `follow`. */
export class Installation {
  /** The ownership tag on everything that oakum makes outside its store. */
  readonly id: string;
  readonly keyring: Keyring;
  readonly changed = new Wakeup();
  #record: InstallationRecord;
  #authorities: readonly [Authority, ...Authority[]];

  constructor(record: InstallationRecord, keyring: Keyring) {
    this.id = record.spec.id;
    this.keyring = keyring;
    this.#record = record;
    this.#authorities = this.#open(record);
  }

  get record(): InstallationRecord {
    return this.#record;
  }

  /** Every trusted CA, oldest first. There are two during a rotation. */
  get authorities(): readonly Authority[] {
    return this.#authorities;
  }

  /** The CA that issues the services' certificates, and that join tokens pin. */
  get authority(): Authority {
    return this.#authorities[0];
  }

  /** The CA that signs for users and agents. */
  get signer(): Authority {
    return this.#authorities[this.#record.spec.signer] ?? this.authority;
  }

  /** The certificates of every trusted CA, as PEM. */
  get trusted(): string {
    return this.#authorities.map(({ certificate }) => certificate).join("");
  }

  /** After a restore, oakum is paused: it only observes, until `oakum resume`. */
  get isPaused(): boolean {
    return this.#record.status.restore?.paused === true;
  }

  /** Takes up a newer record. An older one is ignored. */
  follow(record: InstallationRecord): void {
    if (record.metadata.revision <= this.#record.metadata.revision) return;
    this.#authorities = this.#open(record);
    this.#record = record;
    this.changed.wake();
  }

  /** Waits until oakum is not paused, and then runs `work`. */
  async whenResumed(signal: AbortSignal, work: () => unknown): Promise<void> {
    while (this.isPaused && !signal.aborted) await this.changed.wait(Number.POSITIVE_INFINITY, signal);
    if (!signal.aborted) await work();
  }

  #open({ spec }: InstallationRecord): [Authority, ...Authority[]] {
    const [first, ...others] = spec.authorities.map(
      ({ certificate, sealedKey }) => new Authority(certificate, this.keyring.unseal(CA_KEY, sealedKey)),
    );
    if (first === undefined) throw new Error("the installation has no CA; restore it from a backup");
    this.keyring.use(spec.masterKeyId, this.keyring.unseal(SEED, spec.sealedSeed));
    return [first, ...others];
  }
}

export function newAuthority(installationId: string, keyring: Keyring): StoredAuthority {
  const { certificate, key } = Authority.generate(installationId);
  return { certificate, sealedKey: keyring.seal(CA_KEY, key) };
}

export async function isInitialised(store: Store): Promise<boolean> {
  return (await store.get(kinds.project, "", DEFAULT_PROJECT)) !== undefined;
}

/** Makes the CA and the default project, unless they exist. */
export function initialise(store: Store, keyring: Keyring): Promise<void> {
  return retryConflicts(async () => {
    if (await isInitialised(store)) return;
    const id = randomBytes(8).toString("hex");
    const spec = {
      id,
      authorities: [newAuthority(id, keyring)],
      masterKeyId: keyring.currentId,
      sealedSeed: keyring.seal(SEED, randomBytes(32).toString("base64")),
    };
    await store.commit({
      writes: [
        create(kinds.project, { metadata: { name: DEFAULT_PROJECT } }),
        create(installationKind, { metadata: { name: INSTALLATION_NAME }, spec }),
      ],
    });
  });
}

export async function readInstallation(store: Store): Promise<InstallationRecord> {
  const record = await store.get(installationKind, "", INSTALLATION_NAME);
  if (record) return record;
  throw new Error("this database holds no installation; run `oakum init` on an empty one first");
}

export async function openInstallation(store: Store, keyring: Keyring): Promise<Installation> {
  return new Installation(await readInstallation(store), keyring);
}

export type InstallationEdit = Readonly<{ change: Partial<InstallationRecord>; reason: string; message: string }>;

/**
 * Edits the installation's record, and returns the record as it is afterwards. If `edit` returns undefined, nothing is
 * written.
 */
export async function editInstallation(
  store: Store,
  actor: string,
  edit: (record: InstallationRecord) => Promise<InstallationEdit | undefined> | InstallationEdit | undefined,
): Promise<InstallationRecord> {
  await retryConflicts(async () => {
    const record = await readInstallation(store);
    const edited = await edit(record);
    if (edited === undefined) return;
    const { change, reason, message } = edited;
    const events = [{ subject: referenceTo(installationKind, record), reason, message }];
    await store.commit({ writes: [update(installationKind, record, change)], events, actor });
  });
  return readInstallation(store);
}
