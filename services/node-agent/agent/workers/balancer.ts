import { deepEqual } from "fast-equals";
import type { BalancerAssignment, BalancerReport } from "../../../../libs/api/index.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { type Balancing, checkAssignment } from "../balancer/configs.js";
import type { BalancerPrograms } from "../balancer/programs.js";
import type { Gate } from "../gate.js";
import type { Reconciler } from "../reconciler.js";

const CHECK_EVERY_MS = 1_000;
const FAILURES_IN_A_ROW = 2;

/** Runs a host's part in its cluster's ingresses. Members come and go without a permit, as they do in the firewall. */
export class Balancer {
  reports: BalancerReport[] = [];
  readonly #programs: BalancerPrograms;
  readonly #reconciler: Reconciler;
  readonly #gate: Gate;
  /** By ingress and member. One that has never passed has no entry. */
  #failures = new Map<string, number>();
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
      const reports = hasWork ? await this.#pass(assignment.balancers, this.#gate.isShut(assignment)) : [];
      if (!deepEqual(reports, this.reports)) {
        this.reports = reports;
        reconciler.changed.wake();
      }
      if (assignment === reconciler.assignment)
        await reconciler.assigned.wait(hasWork ? CHECK_EVERY_MS : Number.POSITIVE_INFINITY, signal);
    }
  }

  async #check(assigned: readonly BalancerAssignment[]): Promise<Balancing[]> {
    const failures = new Map<string, number>();
    const checkAll = assigned.map(async (ingress) => {
      const verdicts = ingress.members.map(async (member) => {
        const key = `${ingress.name} ${member}`;
        const inARow = (await this.#programs.probe(ingress, member))
          ? 0
          : (this.#failures.get(key) ?? FAILURES_IN_A_ROW) + 1;
        failures.set(key, inARow);
        return inARow < FAILURES_IN_A_ROW ? [member] : [];
      });
      return { ...ingress, healthy: (await Promise.all(verdicts)).flat() };
    });
    const ingresses = await Promise.all(checkAll);
    this.#failures = failures;
    return ingresses;
  }

  async #pass(assigned: readonly BalancerAssignment[], isShut: boolean): Promise<BalancerReport[]> {
    let ingresses: Balancing[] = assigned.map((ingress) => ({ ...ingress, healthy: [] }));
    let problem: string = "";
    try {
      assigned.forEach(checkAssignment);
      ingresses = await this.#check(assigned);
      if (!isShut) await this.#programs.load(ingresses);
    } catch (error) {
      problem = messageOf(error);
    }
    const isLoaded = !isShut && problem === "";
    const revisions = assigned.map(({ revision }) => revision).join();
    if (isLoaded && this.#draining?.revisions !== revisions)
      this.#draining = { revisions, isOpen: this.#programs.olderConnections() };
    const isDone = this.#draining?.revisions === revisions && !this.#draining.isOpen();
    const admitted = this.#reconciler.admittedMembers;
    return ingresses.map((ingress) => {
      const { name, revision, peers, healthy } = ingress;
      const before = this.reports.find((report) => report.name === name);
      return {
        name,
        problem,
        healthy: [...healthy],
        holdsAddress: this.#programs.holds(ingress),
        revision: isDone ? revision : (before?.revision ?? ""),
        peers: isLoaded ? peers.filter((peer) => admitted?.includes(peer) ?? true) : (before?.peers ?? []),
      };
    });
  }
}
