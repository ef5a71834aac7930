import type { ObservedUnit } from "./drivers/driver.js";
import { haveUnitsChanged } from "./drivers/services/unit-watches.js";
import type { HostSystem } from "./system/host-system.js";

/** Lets an editor or dpkg finish its burst of writes before a pass begins. */
const DEBOUNCE_MS = 200;
const POLL_UNITS_MS = 20_000;

/** Calls `onDrift` when something that the last pass has looked at may have changed. */
export class DriftWatch {
  readonly #system: HostSystem;
  readonly #onDrift: () => void;
  readonly #paths: ReturnType<HostSystem["watch"]>;
  #debounceTimer: NodeJS.Timeout | undefined;
  #pollTimer: NodeJS.Timeout | undefined;

  constructor(system: HostSystem, onDrift: () => void) {
    this.#system = system;
    this.#onDrift = onDrift;
    this.#paths = system.watch(() => this.#onPathChanged());
  }

  /** Follows exactly these paths and units. Resolves to whether any path is new, and so may have changed unseen. */
  follow(paths: readonly string[], units: readonly ObservedUnit[]): Promise<boolean> {
    this.stopPolling();
    if (units.length > 0) this.#pollTimer = setInterval(() => this.#poll(units), POLL_UNITS_MS);
    return this.#paths.follow(paths);
  }

  stopPolling(): void {
    clearInterval(this.#pollTimer);
  }

  #onPathChanged(): void {
    this.#debounceTimer ??= setTimeout(() => {
      this.#debounceTimer = undefined;
      this.#onDrift();
    }, DEBOUNCE_MS);
  }

  async #poll(units: readonly ObservedUnit[]): Promise<void> {
    // If systemd does not answer, the pass runs into the same error and reports it.
    const haveChanged = await haveUnitsChanged(this.#system.services, units).catch(() => true);
    if (haveChanged) this.#onDrift();
  }
}
