import { deepEqual } from "fast-equals";
import { Limiter } from "../../../../libs/base/waiting.js";
import { issuerOf } from "../../../../libs/pki/identity.js";
import type { Trust } from "../../../../libs/rpc/client.js";
import type { AgentIdentity, StateFolder } from "../state-folder.js";
import { validityOf } from "./identity.js";

type CertificateInfo = Readonly<{ renewAtMs: number; expiresAt: Date; issuer: string }>;

function certificateInfoOf(identity: AgentIdentity): CertificateInfo {
  return { ...validityOf(identity), issuer: issuerOf(identity.certificate) };
}

function trustOf({ ca, certificate, key }: AgentIdentity): Trust {
  return { ca, certificate, key };
}

/**
 * An enrolled agent's identity, kept in step with its state folder. Parsing keys is costly, so it is done only once.
 */
export class StoredIdentity {
  current: AgentIdentity;
  certificate: CertificateInfo;
  /** This is the same object for as long as the keys are the same, so that connections share one TLS context. */
  trust: Trust;
  readonly #folder: StateFolder;
  /** A renewal and a welcome can arrive at the same time, and each changes a part of the identity. */
  readonly #lock = new Limiter(1);

  constructor(folder: StateFolder, identity: AgentIdentity) {
    this.#folder = folder;
    this.current = identity;
    this.certificate = certificateInfoOf(identity);
    this.trust = trustOf(identity);
  }

  change(changes: Partial<AgentIdentity>): Promise<void> {
    return this.#lock.run(async () => {
      const next = { ...this.current, ...changes };
      if (deepEqual(next, this.current)) return;

      await this.#folder.keepIdentity(next);
      if (next.certificate !== this.current.certificate) this.certificate = certificateInfoOf(next);
      if (!deepEqual(trustOf(next), this.trust)) this.trust = trustOf(next);
      this.current = next;
    });
  }
}
