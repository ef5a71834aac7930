import { deepEqual } from "fast-equals";
import { type Assignment, BalancerReport } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { AddressKeeper } from "../balancer/address-keeper.js";
import { checkAssignment } from "../balancer/configs.js";
import { WaitError } from "../drivers/driver.js";
import { keepsItsNetwork, staysNode } from "../drivers/pod-network/released.js";
import type { Gate } from "../gate.js";
import type { Reconciler } from "../reconciler.js";
import type { HostSystem } from "../system/host-system.js";

const CHECK_INTERVAL_MS = 1_000;
/** The interval on the first host while `kubeadm init` waits for it to have the address. */
const FAST_CHECK_INTERVAL_MS = 200;

function pauseAfter(assignment: Assignment | undefined, report: BalancerReport | undefined): number {
  const { active, alone } = assignment?.nodeNetwork?.apiAddress ?? {};
  if (active && alone && !report?.holdsAddress && !report?.problem) return FAST_CHECK_INTERVAL_MS;
  return assignment?.nodeNetwork || report ? CHECK_INTERVAL_MS : Number.POSITIVE_INFINITY;
}

/** Runs a host's part in holding the API's address. Peers come and go without a permit, as they do in the firewall. */
export class ApiAddressHolder {
  report: BalancerReport | undefined;
  /** On a node, its addresses as one string. The hub chooses among them, so a new one is reported at once. */
  ownAddresses = "";
  readonly #system: HostSystem;
  readonly #reconciler: Reconciler;
  readonly #gate: Gate;

  constructor(system: HostSystem, reconciler: Reconciler, gate: Gate) {
    this.#system = system;
    this.#reconciler = reconciler;
    this.#gate = gate;
  }

  async run(signal: AbortSignal): Promise<void> {
    const reconciler = this.#reconciler;
    const keeper = this.#system.addressKeeper;
    if (keeper === undefined) return;

    while (!signal.aborted) {
      const { assignment } = reconciler;
      const report = assignment && (await this.pass(keeper, assignment));
      const ownAddresses = assignment?.nodeNetwork ? keeper.addresses().join() : "";
      if (!deepEqual(report, this.report) || ownAddresses !== this.ownAddresses) {
        this.report = report;
        this.ownAddresses = ownAddresses;
        reconciler.changed.wake();
      }
      if (assignment === reconciler.assignment) await reconciler.assigned.wait(pauseAfter(assignment, report), signal);
    }
  }

  async pass(keeper: AddressKeeper, assignment: Assignment): Promise<BalancerReport | undefined> {
    const wanted = assignment.nodeNetwork?.apiAddress;
    let peers = this.report?.peers ?? [];
    let problem = "";
    try {
      await this.#noteRelease(assignment);
      const mayChange = !this.#gate.isReadOnly(assignment) && !(await this.#keepsWhatItHas(assignment));
      if (mayChange) peers = await this.#apply(keeper, assignment);
    } catch (error) {
      // A wait for the host's packages is already in the host's own status.
      if (!(error instanceof WaitError)) problem = messageOf(error);
    }

    if (wanted === undefined && problem === "") return undefined;
    const holdsAddress = keeper.addresses().includes(wanted?.address ?? "");
    return BalancerReport.fromPartial({ peers, problem, holdsAddress });
  }

  async #noteRelease(assignment: Assignment): Promise<void> {
    const { notes } = this.#system;
    const isManaged = assignment.nodeNetwork?.apiAddress !== undefined;
    if (notes.values.wasReleased) {
      if (isManaged) await notes.change(() => ({ wasReleased: undefined }));
    } else if (await keepsItsNetwork(this.#system, assignment)) {
      await notes.change(() => ({ wasReleased: true }));
    }
  }

  /**
   * A released cluster's API is still at the address that keepalived holds. If the cluster is adopted again, its
   * endpoint counts as external, which on any other node would mean that keepalived has to go.
   */
  async #keepsWhatItHas(assignment: Assignment): Promise<boolean> {
    return this.#system.notes.values.wasReleased === true && (await staysNode(this.#system, assignment));
  }

  /** Resolves to the peers that are both loaded and let in by the firewall. */
  async #apply(keeper: AddressKeeper, assignment: Assignment): Promise<string[]> {
    const wanted = assignment.nodeNetwork?.apiAddress;
    if (wanted === undefined) {
      await keeper.remove();
      return [];
    }

    checkAssignment({ ...wanted, members: wanted.heirs });
    await keeper.load(wanted);
    const admitted = this.#reconciler.admittedMembers;
    return wanted.peers.filter((peer) => admitted?.includes(peer) ?? true);
  }
}
