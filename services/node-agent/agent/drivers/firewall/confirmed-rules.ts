import { sha256 } from "../../../../../libs/base/digest.js";
import { WaitError } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { HubProbe } from "../host/hub-probe.js";
import type { FirewallNotes, Notes } from "../host/notes.js";
import type { ServiceManager } from "../host/service-manager.js";
import type { PacketFilter } from "./packet-filter.js";
import { REMOVE_TABLE } from "./ruleset.js";

export type FirewallSystem = Readonly<{
  filter: PacketFilter;
  files: FileStore;
  services: ServiceManager;
  notes: Notes;
}>;

/** What a boot and the revert timer load. It only ever holds confirmed rules. */
export const CONFIRMED_PATH = "/etc/oakum-agent/firewall.nft";
export const REJECTED = "the new rules cut this host off from the hub, so the old ones are back; change them";

/** Longer than both probes can take. */
const REVERT_AFTER_MS = 15_000;

type Ruleset = Omit<FirewallNotes, "listing">;

const NONE: Ruleset = { allow: {}, policy: "", script: REMOVE_TABLE };

/** Changes the kernel's rules so that, wherever the agent dies, the host ends up with confirmed ones. */
export class ConfirmedRules {
  readonly #system: FirewallSystem;

  constructor(system: FirewallSystem) {
    this.#system = system;
  }

  async load(ruleset: Ruleset): Promise<void> {
    await this.#claim();
    await this.#system.filter.load(ruleset.script);
    await this.#confirm(ruleset, await this.#listing());
  }

  async tryOut(ruleset: Ruleset, probeHub: HubProbe): Promise<void> {
    const { filter, notes } = this.#system;
    const waiting = new WaitError("new rules are kept only once the hub answers, and it cannot be reached");
    if (!(await probeHub.answers())) throw waiting;
    const old = await this.#claim();
    await this.#keep(old.script);
    const callOff = await filter.loadLater(CONFIRMED_PATH, REVERT_AFTER_MS);
    await filter.load(ruleset.script);
    const listing = await this.#listing();
    const reached = await probeHub.answers();
    const isBlocked = !reached && !(await probeHub.accepts());
    // The timer of an earlier trial may have put the old rules back, and then it is those that were tried.
    const intact = listing === (await this.#listing());
    await (reached && intact ? this.#confirm(ruleset, listing) : this.load(old));
    await callOff();
    if (reached && intact) return;
    // Only if they block what the old rules let through is it the new ones' fault. Then they are never tried again.
    if (!isBlocked || !intact || !(await probeHub.answers())) throw waiting;
    await notes.change(({ firewall }) => ({ firewall: firewall && { ...firewall, rejected: ruleset.policy } }));
    throw new Error(REJECTED);
  }

  async remove(): Promise<void> {
    await this.#system.filter.load(REMOVE_TABLE);
    await this.#system.files.remove(CONFIRMED_PATH);
    await this.#system.notes.change(() => ({ firewall: undefined }));
  }

  /** Noted before the first load, so that a table loaded just before a crash is still known to be oakum's. */
  async #claim(): Promise<Ruleset> {
    const { notes } = this.#system;
    if (notes.values.firewall === undefined) await this.#confirm(NONE, sha256(""));
    return notes.values.firewall ?? NONE;
  }

  async #confirm(ruleset: Ruleset, listing: string): Promise<void> {
    await this.#system.notes.change(() => ({ firewall: { ...ruleset, listing } }));
    await this.#keep(ruleset.script);
  }

  #keep(content: string): Promise<void> {
    return this.#system.files.write(CONFIRMED_PATH, { content, mode: 0o644, owner: "root", group: "root" });
  }

  async #listing(): Promise<string> {
    return sha256((await this.#system.filter.listing()) ?? "");
  }
}
