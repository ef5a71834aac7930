import { deepEqual } from "fast-equals";
import type { HubAddress, Welcome } from "../../../../libs/api/index.js";
import type { Installation } from "../../../../libs/server/installation/installation.js";
import { HEARTBEAT_MS } from "../../../../libs/server/installation/replicas.js";
import { findHubs } from "../../../../libs/server/peers.js";
import type { Store } from "../../../../libs/store/store.js";

/** Keeps the Welcome message up to date, which tells every agent about the hubs and the CAs. */
export class Welcomes {
  readonly #store: Store;
  readonly #installation: Installation;
  #hubs: HubAddress[] = [];

  constructor(store: Store, installation: Installation) {
    this.#store = store;
    this.#installation = installation;
  }

  current(leading: boolean): Welcome {
    const { trusted, signer } = this.#installation;
    return { leading, hubs: this.#hubs, caCertificates: trusted, signer: signer.name };
  }

  /** Calls `changed` whenever agents have to be told again. */
  async follow(signal: AbortSignal, changed: (welcome: Welcome) => void): Promise<void> {
    let previous: Welcome | undefined;
    while (!signal.aborted) {
      this.#hubs = await findHubs(this.#store).catch(() => this.#hubs);
      const welcome = this.current(true);
      if (!deepEqual(welcome, previous)) changed(welcome);
      previous = welcome;
      await this.#installation.changed.wait(HEARTBEAT_MS, signal);
    }
  }
}
