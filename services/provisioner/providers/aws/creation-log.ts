import type { AwsCreation, AwsCreationSpec, Reference } from "../../../../libs/api/index.js";
import { awsCreationKind, type Whole } from "../../../../libs/api/kinds.js";
import { DAY_MS } from "../../../../libs/api/units.js";
import { digestOf } from "../../../../libs/base/digest.js";
import { retryConflicts, type Store } from "../../../../libs/store/store.js";
import { create, requestDeletion, update } from "../../../../libs/store/writes.js";

/** Something that oakum makes at AWS. `id` is the uid of an instance's machine, or the id of a resource. */
export type Subject = Readonly<{
  kind: "instance" | "volume" | "security-group" | "target-group" | "load-balancer";
  id: string;
}>;

/** After this long, whatever a request has made is listed. AWS also promises no longer life for a client token. */
const KEPT_FOR_MS = DAY_MS;

/**
 * The requests that one Provider has lately sent to make something. Each is stored before it is sent, because AWS lists
 * new things late: after a lost reply or a crash, only the record says that an empty list proves nothing yet.
 */
export class CreationLog {
  readonly #store: Store;
  readonly #owner: string;
  readonly #provider: Reference;

  constructor(store: Store, owner: string, provider: Reference) {
    this.#store = store;
    this.#owner = owner;
    this.#provider = provider;
  }

  async read(subject: Subject): Promise<AwsCreationSpec | undefined> {
    return (await this.#get(subject))?.spec;
  }

  async readAll(): Promise<AwsCreationSpec[]> {
    return (await this.#all()).map(({ spec }) => spec);
  }

  /** Records that a request is about to be sent. If there has been an earlier one, its token and zone stay. */
  record(subject: Subject, token: string, zone: string): Promise<Readonly<{ token: string; isFirst: boolean }>> {
    return retryConflicts(async () => {
      const sentAt = new Date();
      const earlier = await this.#get(subject);
      const metadata = { name: this.#nameOf(subject), project: this.#provider.project, owner: this.#provider };
      const write = earlier
        ? update(awsCreationKind, earlier, { spec: { ...earlier.spec, sentAt } })
        : create(awsCreationKind, { metadata, spec: { ...subject, token, zone, sentAt } });
      await this.#store.commit({ writes: [write] });
      return { token: earlier?.spec.token ?? token, isFirst: earlier === undefined };
    });
  }

  /** Is called once it is certain that nothing is left of what the request may have made. */
  forget(subject: Subject): Promise<void> {
    return retryConflicts(async () => {
      const creation = await this.#get(subject);
      if (creation) await this.#store.commit({ writes: [requestDeletion(awsCreationKind, creation)] });
    });
  }

  forgetOld(nowMs: number): Promise<void> {
    return retryConflicts(async () => {
      const old = (await this.#all()).filter(({ spec }) => Number(spec.sentAt) + KEPT_FOR_MS < nowMs);
      const writes = old.map((creation) => requestDeletion(awsCreationKind, creation));
      if (writes.length > 0) await this.#store.commit({ writes });
    });
  }

  #nameOf({ kind, id }: Readonly<{ kind: string; id: string }>): string {
    return digestOf([this.#owner, kind, id]).slice(0, 40);
  }

  #get(subject: Subject): Promise<Whole<AwsCreation> | undefined> {
    return this.#store.get(awsCreationKind, this.#provider.project, this.#nameOf(subject));
  }

  async #all(): Promise<Whole<AwsCreation>[]> {
    const inProject = await this.#store.all(awsCreationKind, this.#provider.project);
    return inProject.filter(({ metadata, spec }) => metadata.name === this.#nameOf(spec));
  }
}
