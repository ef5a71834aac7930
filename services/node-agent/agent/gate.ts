import { deepEqual } from "fast-equals";
import { Assignment, HostProfileSpec, ProfileMode, ServiceState } from "../../../libs/api/index.js";
import { entryOf } from "../../../libs/api/labels.js";
import type { DeclarationSelector, Step } from "./drivers/driver.js";
import type { Notes } from "./drivers/host/notes.js";
import type { StateFolder } from "./state-folder.js";

/** Decides which steps the agent may take. */
export class Gate {
  readonly #folder: StateFolder;
  readonly #notes: Notes;
  /** The last state that had a permit, or that the host reached without one. */
  #permitted: HostProfileSpec | undefined;

  constructor(folder: StateFolder, notes: Notes, permitted: HostProfileSpec | undefined) {
    this.#folder = folder;
    this.#notes = notes;
    this.#permitted = permitted;
  }

  isShut(assignment: Assignment): boolean {
    return assignment.state?.mode === ProfileMode.OBSERVE || this.#folder.holdUnder(assignment) !== undefined;
  }

  /** Whether it is a machine that oakum has just made, which serves nobody until it has first converged. */
  isNew({ disposable }: Assignment): boolean {
    return disposable && this.#permitted === undefined;
  }

  hasPermit(assignment: Assignment): boolean {
    const { permit } = assignment;
    return permit === "" ? this.isNew(assignment) : permit !== this.#notes.values.spentPermit;
  }

  allows({ disruption, waves }: Step, assignment: Assignment): boolean {
    if (this.isShut(assignment)) return false;
    const hasPermit = this.hasPermit(assignment);
    if (hasPermit && !assignment.wavesOnly) return true;
    if (disruption === "each-time" || disruption === "permit") return false;
    const declarations = (hasPermit ? [disruption] : [disruption, waves]).filter((part) => typeof part === "function");
    return declarations.every((declaration) => this.#wasPermitted(declaration, assignment));
  }

  #wasPermitted(declaration: DeclarationSelector, { state = HostProfileSpec.create() }: Assignment): boolean {
    return this.#permitted !== undefined && deepEqual(declaration(this.#permitted), declaration(state));
  }

  /** The last permitted state, with the addresses that its firewall rules stood for. */
  get permitted(): Assignment {
    return Assignment.fromPartial({ ...this.#notes.values.permittedAddresses, state: this.#permitted ?? {} });
  }

  async notePermitted(assignment: Assignment): Promise<void> {
    const { state = HostProfileSpec.create(), clusterAddresses, selectedAddresses } = assignment;
    const permittedAddresses = { clusterAddresses, selectedAddresses };
    if (state.firewall && !deepEqual(permittedAddresses, this.#notes.values.permittedAddresses))
      await this.#notes.change(() => ({ permittedAddresses }));
    if (state === this.#permitted) return;
    if (!deepEqual(state, this.#permitted)) await this.#folder.keepPermitted(state);
    this.#permitted = state;
  }

  /** A service that is only now being added is not down. */
  servicesInUse({ state }: Assignment): string[] {
    const runs = (spec: HostProfileSpec | undefined, unit: string): boolean =>
      entryOf(spec?.services ?? {}, unit)?.state === ServiceState.RUNNING;
    return Object.keys(state?.services ?? {}).filter((unit) => runs(state, unit) && runs(this.#permitted, unit));
  }
}
