import { deepEqual } from "fast-equals";
import { Limiter } from "../../../../libs/base/waiting.js";
import { issuerOf } from "../../../../libs/pki/identity.js";
import type { Trust } from "../../../../libs/rpc/client.js";
import type { AgentIdentity, StateFolder } from "../state-folder.js";
import { validityOf } from "./identity.js";

type Certificate = ReturnType<typeof validityOf> & Readonly<{ issuer: string }>;

const certificateOf = (identity: AgentIdentity): Certificate => ({
  ...validityOf(identity),
  issuer: issuerOf(identity.certificate),
});
const trustOf = ({ ca, certificate, key }: AgentIdentity): Trust => ({ ca, certificate, key });

/** An enrolled agent's identity, in step with its state folder. Its keys are costly to read, and are read once. */
export class KeptIdentity {
  current: AgentIdentity;
  certificate: Certificate;
  /** The same object for as long as the keys are the same, so that connections share one TLS context. */
  trust: Trust;
  readonly #folder: StateFolder;
  /** A renewal and a welcome can come at once, and each changes a part. */
  readonly #turns = new Limiter(1);

  constructor(folder: StateFolder, identity: AgentIdentity) {
    this.#folder = folder;
    this.current = identity;
    this.certificate = certificateOf(identity);
    this.trust = trustOf(identity);
  }

  change(part: Partial<AgentIdentity>): Promise<void> {
    return this.#turns.run(async () => {
      const next = { ...this.current, ...part };
      if (deepEqual(next, this.current)) return;
      await this.#folder.keepIdentity(next);
      if (next.certificate !== this.current.certificate) this.certificate = certificateOf(next);
      if (!deepEqual(trustOf(next), this.trust)) this.trust = trustOf(next);
      this.current = next;
    });
  }
}
