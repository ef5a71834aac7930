import { deepEqual } from "fast-equals";
import { type Assignment, BalancerReport } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { AddressKeeper } from "../balancer/address-keeper.js";
import { checkAssignment } from "../balancer/configs.js";
import { WaitError } from "../drivers/driver.js";
import { keepsItsNetwork } from "../drivers/pod-network/released.js";
import type { Gate } from "../gate.js";
import type { Reconciler } from "../reconciler.js";
import type { HostSystem } from "../system/host-system.js";

const LOOK_EVERY_MS = 1_000;
/** `kubeadm init` waits for the first host to have the address. */
const LOOK_EAGERLY_MS = 200;

/** Runs a host's part in holding the API's address. Peers come and go without a permit, as they do in the firewall. */
export class ApiAddressHolder {
  report: BalancerReport | undefined;
  /** On a node, this changes with its addresses. The hub chooses among them, and so should hear of a new one at once. */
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
    while (keeper && !signal.aborted) {
      const { assignment } = reconciler;
      const report = assignment && (await this.#pass(keeper, assignment));
      const ownAddresses = assignment?.nodeNetwork ? keeper.addresses().join() : "";
      if (!deepEqual(report, this.report) || ownAddresses !== this.ownAddresses) {
        this.report = report;
        this.ownAddresses = ownAddresses;
        reconciler.changed.wake();
      }
      const { active, alone } = assignment?.nodeNetwork?.apiAddress ?? {};
      const isEager = active && alone && !report?.holdsAddress && !report?.problem;
      const restMs = assignment?.nodeNetwork || report ? LOOK_EVERY_MS : Number.POSITIVE_INFINITY;
      if (assignment === reconciler.assignment)
        await reconciler.assigned.wait(isEager ? LOOK_EAGERLY_MS : restMs, signal);
    }
  }

  async #pass(keeper: AddressKeeper, assignment: Assignment): Promise<BalancerReport | undefined> {
    const wanted = assignment.nodeNetwork?.apiAddress;
    let peers = this.report?.peers ?? [];
    let problem = "";
    try {
      if (!this.#gate.isShut(assignment) && !(await keepsItsNetwork(this.#system, assignment))) {
        if (wanted) checkAssignment({ ...wanted, members: wanted.heirs });
        await (wanted ? keeper.load(wanted) : keeper.remove());
        const admitted = this.#reconciler.admittedMembers;
        peers = wanted?.peers.filter((peer) => admitted?.includes(peer) ?? true) ?? [];
      }
    } catch (error) {
      // What the host's packages wait for is in its own status.
      if (!(error instanceof WaitError)) problem = messageOf(error);
    }
    if (wanted === undefined && problem === "") return undefined;
    return BalancerReport.fromPartial({
      peers,
      problem,
      holdsAddress: keeper.addresses().includes(wanted?.address ?? ""),
    });
  }
}
