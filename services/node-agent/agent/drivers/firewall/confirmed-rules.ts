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

/** The file that a boot and the revert timer load. It only ever holds confirmed rules. */
export const CONFIRMED_PATH = "/etc/oakum-agent/firewall.nft";
export const REJECTED = "the new rules cut this host off from the hub, so the old ones are back; change them";

/** This is longer than both probes of the hub can take together. */
const REVERT_AFTER_MS = 15_000;

type Ruleset = Omit<FirewallNotes, "listing">;

const NO_RULES: Ruleset = { allow: {}, policy: "", script: REMOVE_TABLE };

/** Changes the kernel's rules so that, wherever the agent dies, the host ends up with confirmed ones. */
export class ConfirmedRules {
  readonly #system: FirewallSystem;

  constructor(system: FirewallSystem) {
    this.#system = system;
  }

  /** Loads rules and confirms them without a test. */
  async load(ruleset: Ruleset): Promise<void> {
    await this.#claim();
    await this.#system.filter.load(ruleset.script);
    await this.#confirm(ruleset, await this.#listingDigest());
  }

  /**
   * Loads rules, and confirms them only if the hub still answers. Otherwise the old ones come back, by a timer if the
   * agent has died. It throws a WaitError if the test was inconclusive.
   */
  async tryOut(ruleset: Ruleset, probeHub: HubProbe): Promise<void> {
    const { filter, notes } = this.#system;
    const inconclusive = new WaitError("new rules are kept only once the hub answers, and it cannot be reached");
    if (!(await probeHub.answers())) throw inconclusive;

    const old = await this.#claim();
    await this.#writeConfirmedFile(old.script);
    const cancelRevert = await filter.loadLater(CONFIRMED_PATH, REVERT_AFTER_MS);
    await filter.load(ruleset.script);

    const listing = await this.#listingDigest();
    const hasAnswered = await probeHub.answers();
    const isBlocked = !hasAnswered && !(await probeHub.accepts());
    // The timer of an earlier test may have put the old rules back, and then it is those that were tested.
    const wereStillLoaded = listing === (await this.#listingDigest());
    const hasPassed = hasAnswered && wereStillLoaded;

    if (hasPassed) await this.#confirm(ruleset, listing);
    else await this.load(old);
    await cancelRevert();
    if (hasPassed) return;

    // The new rules are at fault only if they block what the old ones let through. Then they are never tried again.
    const isTheirFault = isBlocked && wereStillLoaded && (await probeHub.answers());
    if (!isTheirFault) throw inconclusive;
    await notes.change(({ firewall }) => ({ firewall: firewall && { ...firewall, rejected: ruleset.policy } }));
    throw new Error(REJECTED);
  }

  async remove(): Promise<void> {
    await this.#system.filter.load(REMOVE_TABLE);
    await this.#system.files.remove(CONFIRMED_PATH);
    await this.#system.notes.change(() => ({ firewall: undefined }));
  }

  /**
   * Resolves to the confirmed rules. Before the first load it notes that there are none, so that a table which is
   * loaded just before a crash is still known to be oakum's.
   */
  async #claim(): Promise<Ruleset> {
    const { notes } = this.#system;
    if (notes.values.firewall === undefined) await this.#confirm(NO_RULES, sha256(""));
    return notes.values.firewall ?? NO_RULES;
  }

  async #confirm(ruleset: Ruleset, listing: string): Promise<void> {
    await this.#system.notes.change(() => ({ firewall: { ...ruleset, listing } }));
    await this.#writeConfirmedFile(ruleset.script);
  }

  #writeConfirmedFile(content: string): Promise<void> {
    return this.#system.files.write(CONFIRMED_PATH, { content, mode: 0o644, owner: "root", group: "root" });
  }

  async #listingDigest(): Promise<string> {
    return sha256((await this.#system.filter.listing()) ?? "");
  }
}
