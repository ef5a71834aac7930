import { deepEqual } from "fast-equals";
import type { NodeBalancer } from "../../../../libs/api/index.js";
import { type Assignment, BalancerReport } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import type { ApiProxy } from "../balancer/api-proxy.js";
import { checkAddresses } from "../balancer/configs.js";
import { MemberHealth } from "../balancer/member-health.js";
import { WaitError } from "../drivers/driver.js";
import { keepsItsNetwork } from "../drivers/pod-network/released.js";
import type { Gate } from "../gate.js";
import type { Reconciler } from "../reconciler.js";
import type { HostSystem } from "../system/host-system.js";

const CHECK_INTERVAL_MS = 1_000;
/** Dropping a member closes all of the node's connections to the API, so one slow answer must not be enough. */
const MAX_FAILURES = 3;

/** If no member passes, the check itself may be what is wrong, so all members are tried. */
function preferredOf({ members, yielding }: NodeBalancer, healthy: readonly string[]): readonly string[] {
  const staying = healthy.filter((member) => !yielding.includes(member));
  return [staying, healthy].find((choice) => choice.length > 0) ?? members;
}

/** Keeps a node's own balancer pointed at the ready API servers. Members come and go without a permit. */
export class ApiBalancer {
  report: BalancerReport | undefined;
  readonly #system: HostSystem;
  readonly #reconciler: Reconciler;
  readonly #gate: Gate;
  readonly #health = new MemberHealth(MAX_FAILURES);
  /** The healthy members that were last preferred, to which the node's programs may still be connected. */
  #inUse: readonly string[] = [];

  constructor(system: HostSystem, reconciler: Reconciler, gate: Gate) {
    this.#system = system;
    this.#reconciler = reconciler;
    this.#gate = gate;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { assigned, changed } = this.#reconciler;
    while (!signal.aborted) {
      const { assignment } = this.#reconciler;
      const before = this.report;
      if (assignment) await this.pass(assignment);
      if (!deepEqual(this.report, before)) changed.wake();

      const pauseMs = this.report ? CHECK_INTERVAL_MS : Number.POSITIVE_INFINITY;
      if (assignment === this.#reconciler.assignment) await assigned.wait(pauseMs, signal);
    }
  }

  /** Checks the members once, brings the balancer in line, and updates the report. */
  async pass(assignment: Assignment): Promise<void> {
    const proxy = this.#system.apiProxy;
    if (proxy === undefined) return;
    const wanted = assignment.nodeNetwork?.apiBalancer;
    const report = BalancerReport.fromPartial({ peers: this.report?.peers });
    try {
      const { members = [], port = 0 } = wanted ?? {};
      checkAddresses(members);
      report.healthy = await this.#health.check(members, (member) => proxy.probe(member, port));

      const isFrozen = this.#gate.isReadOnly(assignment) || (await keepsItsNetwork(this.#system, assignment));
      if (!isFrozen) {
        await (wanted ? this.#load(proxy, wanted, report.healthy) : proxy.remove());
        report.peers = members;
      }
    } catch (error) {
      // The host's own status already says that it waits for its packages.
      report.problem = error instanceof WaitError ? "" : messageOf(error);
    }
    this.report = wanted || report.problem ? report : undefined;
  }

  /** A client would take 45 seconds to notice that its server's host is dead, so its connection is closed for it. */
  async #load(proxy: ApiProxy, wanted: NodeBalancer, healthy: readonly string[]): Promise<void> {
    const preferred = preferredOf(wanted, healthy);
    const hasChoice = healthy.length > 0;
    const isOneDropped = hasChoice && this.#inUse.some((member) => !preferred.includes(member));
    await proxy.load({ ...wanted, preferred }, isOneDropped);
    if (hasChoice) this.#inUse = preferred;
  }
}
