import { deepEqual } from "fast-equals";
import type { BalancerAssignment, BalancerReport } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { type Balancing, checkAssignment } from "../balancer/configs.js";
import { MemberHealth } from "../balancer/member-health.js";
import type { BalancerPrograms } from "../balancer/programs.js";
import type { Gate } from "../gate.js";
import type { Reconciler } from "../reconciler.js";

const CHECK_INTERVAL_MS = 1_000;
/** A member is unhealthy after this many failed checks in a row, and until it has first passed. */
const MAX_FAILURES = 2;

/** Runs a host's part in its cluster's ingresses. Members come and go without a permit, as they do in the firewall. */
export class Balancer {
  reports: BalancerReport[] = [];
  readonly #programs: BalancerPrograms;
  readonly #reconciler: Reconciler;
  readonly #gate: Gate;
  /** The health of each ingress's members, by the ingress's name. */
  #health = new Map<string, MemberHealth>();
  /** The revisions that were loaded last, and whether any connection from before that is still open. */
  #draining: Readonly<{ revisions: string; isOpen: () => boolean }> | undefined;

  constructor(programs: BalancerPrograms, reconciler: Reconciler, gate: Gate) {
    this.#programs = programs;
    this.#reconciler = reconciler;
    this.#gate = gate;
  }

  async run(signal: AbortSignal): Promise<void> {
    const reconciler = this.#reconciler;
    while (!signal.aborted) {
      const { assignment } = reconciler;
      const hasWork = assignment !== undefined && (assignment.balancers.length > 0 || this.#programs.isSetUp());
      const reports = hasWork ? await this.#pass(assignment.balancers, this.#gate.isReadOnly(assignment)) : [];
      if (!deepEqual(reports, this.reports)) {
        this.reports = reports;
        reconciler.changed.wake();
      }

      const pauseMs = hasWork ? CHECK_INTERVAL_MS : Number.POSITIVE_INFINITY;
      if (assignment === reconciler.assignment) await reconciler.assigned.wait(pauseMs, signal);
    }
  }

  /** Probes every member once, and resolves to the ingresses with their healthy members. */
  #checkMembers(assigned: readonly BalancerAssignment[]): Promise<Balancing[]> {
    const earlier = this.#health;
    this.#health = new Map();
    const checkIngress = async (ingress: BalancerAssignment): Promise<Balancing> => {
      const health = earlier.get(ingress.name) ?? new MemberHealth(MAX_FAILURES);
      this.#health.set(ingress.name, health);
      const healthy = await health.check(ingress.members, (member) => this.#programs.probe(ingress, member));
      return { ...ingress, healthy };
    };
    return Promise.all(assigned.map(checkIngress));
  }

  async #pass(assigned: readonly BalancerAssignment[], isReadOnly: boolean): Promise<BalancerReport[]> {
    let ingresses: Balancing[] = assigned.map((ingress) => ({ ...ingress, healthy: [] }));
    let problem = "";
    try {
      for (const ingress of assigned) checkAssignment(ingress);
      ingresses = await this.#checkMembers(assigned);
      if (!isReadOnly) await this.#programs.load(ingresses);
    } catch (error) {
      problem = messageOf(error);
    }

    // A revision is reported only when it is loaded and the connections from before it have ended.
    const isLoaded = !isReadOnly && problem === "";
    const revisions = assigned.map(({ revision }) => revision).join();
    if (isLoaded && this.#draining?.revisions !== revisions) {
      this.#draining = { revisions, isOpen: this.#programs.olderConnections() };
    }
    const isDrained = this.#draining?.revisions === revisions && !this.#draining.isOpen();

    const admitted = this.#reconciler.admittedMembers;
    return ingresses.map((ingress) => {
      const { name, revision, peers, healthy } = ingress;
      const previous = this.reports.find((report) => report.name === name);
      return {
        name,
        problem,
        healthy: [...healthy],
        holdsAddress: this.#programs.holds(ingress),
        revision: isDrained ? revision : (previous?.revision ?? ""),
        peers: isLoaded ? peers.filter((peer) => admitted?.includes(peer) ?? true) : (previous?.peers ?? []),
      };
    });
  }
}
