// What must hold at every moment. Each is judged by what happens to the hosts, or by what is stored, and never by a
// cache.
import assert from "node:assert/strict";
import { AVAILABLE, conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { ConditionStatus, NodeAction } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { checkQuorumAndSkew } from "../shapes.js";

/** Returns the names of the hosts that a budget has taken out of service. */
const outOf = (budget) => Object.keys({ ...budget?.spec.permits, ...budget?.spec.claims });

export class Invariants {
  /**
   * The machines that do not count against the budget, because they were down or a user had deleted them. They stay
   * here, as a controller with a stale cache may still think so long afterwards.
   */
  #excused = new Set();
  #world;

  constructor(world) {
    this.#world = world;
  }

  #serves(name) {
    return Boolean(this.#world.database.get(kinds.machine, name)?.status.firstReadyAt);
  }

  #isOut(name) {
    return outOf(this.#world.database.get(kinds.disruptionBudget, "c")).includes(name);
  }

  #requireOut(name, what) {
    this.#world.check(() =>
      assert.ok(this.#isOut(name) || !this.#serves(name), `permit: ${name} has none, and ${what}`),
    );
  }

  switchedOff(name) {
    this.#excused.add(name);
  }

  starting(name) {
    const isDoubled = [...this.#world.cloud.hosts.values()].some((host) => host.name === name);
    this.#world.check(() => assert.ok(!isDoubled, `instances: ${name} gets a second one`));
  }

  restarting(name, unit) {
    this.#requireOut(name, `${unit} is restarted`);
  }

  operating({ action, node }) {
    if (action === NodeAction.DRAIN) this.#requireOut(node, "is drained");
    if (action === NodeAction.UPGRADE) this.#requireOut(node, "is upgraded");
  }

  kubernetesChanged() {
    this.#world.check(() => checkQuorumAndSkew(this.#world.kubernetes));
  }

  committed(changes) {
    for (const { kind, resource, before, removed } of changes) {
      if (kind === kinds.host) this.#excuseIfNeeded(resource, AVAILABLE);
      if (kind === kinds.machine) this.#excuseIfNeeded(resource, MEMBER);
      if (kind === kinds.disruptionBudget && !removed) this.#checkBudget(resource, before);
    }
  }

  /** A machine is excused if it was taken out before it served, or if it became unwell before it was taken out. */
  #excuseIfNeeded(resource, healthType) {
    const { name, deletingSince } = resource.metadata;
    const health = conditionOf(resource, healthType);
    const isUnwell = deletingSince || (health && health.status !== ConditionStatus.TRUE);
    const isExcused = this.#serves(name) ? isUnwell && !this.#isOut(name) : this.#isOut(name);
    if (isExcused) this.#excused.add(name);
  }

  #checkBudget(budget, before) {
    const out = outOf(budget).filter((name) => this.#serves(name) && !this.#excused.has(name));
    const limit = this.#world.database.get(kinds.cluster, "c").spec.disruption.maxUnavailable;
    const tookOne = out.some((name) => !outOf(before).includes(name));
    this.#world.check(() => assert.ok(!tookOne || out.length <= limit, `budget: ${out} are out, and ${limit} may be`));
  }
}
