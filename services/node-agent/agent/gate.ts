import { deepEqual } from "fast-equals";
import { Assignment, HostProfileSpec, ProfileMode, ServiceState } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import type { DeclarationSelector, Step } from "./drivers/driver.js";
import type { Notes } from "./drivers/host/notes.js";
import type { StateFolder } from "./state-folder.js";

function isDeclaredRunning(state: HostProfileSpec | undefined, unit: string): boolean {
  return entryOf(state?.services ?? {}, unit)?.state === ServiceState.RUNNING;
}

/** Decides which steps the agent may take, from the host's holds and permits. */
export class Gate {
  readonly #folder: StateFolder;
  readonly #notes: Notes;
  /** The last state that had a permit, or that the host reached without needing one. */
  #permitted: HostProfileSpec | undefined;

  constructor(folder: StateFolder, notes: Notes, permitted: HostProfileSpec | undefined) {
    this.#folder = folder;
    this.#notes = notes;
    this.#permitted = permitted;
  }

  /** Whether the agent must change nothing, because the host is held or only observed. */
  isReadOnly(assignment: Assignment): boolean {
    return assignment.state?.mode === ProfileMode.OBSERVE || this.#folder.holdUnder(assignment) !== undefined;
  }

  /** Whether the host is a machine that oakum has just made, which serves nobody until it has first converged. */
  isNewMachine({ disposable }: Assignment): boolean {
    return disposable && this.#permitted === undefined;
  }

  /** Whether the assignment has an unspent permit. The first state of a new machine counts as having one. */
  hasPermit(assignment: Assignment): boolean {
    const { permit } = assignment;
    return permit === "" ? this.isNewMachine(assignment) : permit !== this.#notes.values.spentPermit;
  }

  allows({ disruption, waves }: Step, assignment: Assignment): boolean {
    if (this.isReadOnly(assignment)) return false;

    const hasPermit = this.hasPermit(assignment);
    if (hasPermit && !assignment.wavesOnly) return true;
    if (disruption === "each-time" || disruption === "permit") return false;
    if (typeof disruption === "function" && !this.#wasPermitted(disruption, assignment)) return false;
    return hasPermit || waves === undefined || this.#wasPermitted(waves, assignment);
  }

  #wasPermitted(select: DeclarationSelector, { state = HostProfileSpec.create() }: Assignment): boolean {
    return this.#permitted !== undefined && deepEqual(select(this.#permitted), select(state));
  }

  /** The last permitted state, with the addresses that its firewall rules stood for. */
  get permitted(): Assignment {
    return Assignment.fromPartial({ ...this.#notes.values.permittedAddresses, state: this.#permitted ?? {} });
  }

  /** Stores an assignment's state as the last permitted one. Steps that restore it need no further permit. */
  async recordPermitted(assignment: Assignment): Promise<void> {
    const { state = HostProfileSpec.create(), clusterAddresses, selectedAddresses } = assignment;
    const permittedAddresses = { clusterAddresses, selectedAddresses };
    if (state.firewall && !deepEqual(permittedAddresses, this.#notes.values.permittedAddresses)) {
      await this.#notes.change(() => ({ permittedAddresses }));
    }

    if (state === this.#permitted) return;
    if (!deepEqual(state, this.#permitted)) await this.#folder.keepPermitted(state);
    this.#permitted = state;
  }

  /** Returns the services that should be running already. One that is only now being added does not count as down. */
  servicesInUse({ state }: Assignment): string[] {
    const units = Object.keys(state?.services ?? {});
    return units.filter((unit) => isDeclaredRunning(state, unit) && isDeclaredRunning(this.#permitted, unit));
  }
}
