import { status } from "@grpc/grpc-js";
import type { Identity } from "../../api/index.js";
import { identityKind, installationKind, keyOf, type Whole } from "../../api/kinds.js";
import { messageOf } from "../../base/errors.js";
import { sleep, withDeadline } from "../../base/waiting.js";
import { Cache } from "../../controller/cache.js";
import { type Gatekeeper, type Proof, Rights } from "../../rpc/access.js";
import { ApiError } from "../../rpc/errors.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import { hasExpired } from "./expiry.js";
import { ADMIN_NAME } from "./identities.js";
import type { Installation } from "./installation.js";

const CATCH_UP_WITHIN_MS = 10_000;
/** Open streams are also checked on a timer, because an identity's expiry causes no change that could be watched. */
const RECHECK_MS = 10_000;

function suspended(name: string): ApiError {
  const remedy =
    name === ADMIN_NAME
      ? "run `oakum init` where the master key is, and use the files that it writes"
      : `an admin can run \`oakum identity confirm ${name}\``;
  const message = `the identity ${name} is suspended, as oakum has been restored and it may have been revoked; ${remedy}`;
  return new ApiError(status.UNAUTHENTICATED, "SUSPENDED", message);
}

/**
 * Decides who may call. It keeps the identities and the installation's keys in a cache, so that no call has to read
 * them.
 */
export class StoreGatekeeper implements Gatekeeper {
  readonly #store: Store;
  readonly #installation: Installation;
  readonly #log: Logger;
  readonly #signal: AbortSignal;
  readonly #cache: Cache;
  readonly #streams = new Set<() => void>();

  constructor(store: Store, installation: Installation, log: Logger, signal: AbortSignal) {
    this.#store = store;
    this.#installation = installation;
    this.#log = log;
    this.#signal = signal;
    this.#cache = new Cache(store, [identityKind, installationKind]);
    this.#cache.onChange(identityKind, (_identity, _before, isRemoved) => {
      if (isRemoved) this.#recheck();
    });
    this.#cache.onChange(installationKind, (record) => {
      try {
        installation.follow(record);
      } catch (error) {
        log.error({ error: messageOf(error) }, "cannot take up the installation's new keys");
      }
      this.#recheck();
    });
  }

  get identities(): Whole<Identity>[] {
    return this.#cache.all(identityKind);
  }

  async run(): Promise<void> {
    await Promise.all([this.#cache.run(this.#log, this.#signal), this.#keepRechecking()]);
  }

  async #keepRechecking(): Promise<void> {
    while (!this.#signal.aborted) {
      this.#recheck();
      await sleep(RECHECK_MS, this.#signal);
    }
  }

  /** Waits until the cache shows everything that has been committed so far. */
  async catchUp(): Promise<void> {
    const revision = await this.#store.changes.head();
    await withDeadline(this.#signal, CATCH_UP_WITHIN_MS, (signal) => this.#cache.reached(revision, signal));
  }

  async admit(proof: Proof): Promise<Rights> {
    // Another process may have created the identity a moment ago, so a refusal is checked again on a fresh cache.
    if (this.#refusalOf(proof)) await this.catchUp();
    const refusal = this.#refusalOf(proof);
    if (refusal) throw refusal;
    return new Rights(proof.caller, this.#recordOf(proof)?.spec);
  }

  /** Calls `end` if the caller of an open stream loses its right to call. */
  watch(proof: Proof, signal: AbortSignal, end: (why: ApiError) => void): void {
    const recheck = (): void => {
      const refusal = this.#refusalOf(proof);
      if (refusal) end(refusal);
    };
    if (signal.aborted) return;
    this.#streams.add(recheck);
    signal.addEventListener("abort", () => this.#streams.delete(recheck), { once: true });
    recheck();
  }

  #recheck(): void {
    for (const recheck of this.#streams) recheck();
  }

  #recordOf({ caller }: Proof): Whole<Identity> | undefined {
    if (caller.type !== "user") return undefined;
    const record = this.#cache.get(identityKind, keyOf({ project: "", name: caller.name }));
    return record?.metadata.uid === caller.uid ? record : undefined;
  }

  #refusalOf(proof: Proof): ApiError | undefined {
    const { caller, issuer } = proof;
    const refuse = (reason: string, what: string): ApiError =>
      new ApiError(status.UNAUTHENTICATED, reason, `${what}; an admin can make another with \`oakum identity create\``);
    if (!this.#installation.authorities.some(({ name }) => name === issuer))
      return new ApiError(status.UNAUTHENTICATED, "CA_RETIRED", "this connection's certificate is from a retired CA");
    if (caller.type !== "user") return undefined;
    const record = this.#recordOf(proof);
    if (record === undefined) return refuse("REVOKED", `the identity ${caller.name} has been revoked`);
    if (record.status.suspended) return suspended(caller.name);
    return hasExpired(record.spec) ? refuse("EXPIRED", `the identity ${caller.name} has expired`) : undefined;
  }
}
