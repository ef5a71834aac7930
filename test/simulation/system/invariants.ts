// What must hold at every moment. Each is judged by what happens to the hosts, or by what is stored, and never by a cache.
import assert from "node:assert/strict";
import { AVAILABLE, conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { ConditionStatus, NodeAction } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { checkQuorumAndSkew } from "../shapes.js";

const outOf = (budget) => Object.keys({ ...budget?.spec.permits, ...budget?.spec.claims });

export class Invariants {
  /** Taking out one that is down, or that a user has deleted, needs no room. A late reader may think so long after. */
  #excused = new Set();
  #world;

  constructor(world) {
    this.#world = world;
  }

  #serves(name) {
    return Boolean(this.#world.database.get(kinds.machine, name)?.status.firstReadyAt);
  }

  #requireOut(name, what) {
    const isOut = outOf(this.#world.database.get(kinds.disruptionBudget, "c")).includes(name);
    this.#world.check(() => assert.ok(isOut || !this.#serves(name), `permit: ${name} has none, and ${what}`));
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
      const { name, deletingSince } = resource.metadata;
      const health = conditionOf(resource, kind === kinds.host ? AVAILABLE : MEMBER);
      const isUnwell = deletingSince || (health && health.status !== ConditionStatus.TRUE);
      const isOut = () => outOf(this.#world.database.get(kinds.disruptionBudget, "c")).includes(name);
      if ((kind === kinds.host || kind === kinds.machine) && (!this.#serves(name) ? isOut() : isUnwell && !isOut()))
        this.#excused.add(name);
      if (kind !== kinds.disruptionBudget || removed) continue;
      const out = outOf(resource).filter((each) => this.#serves(each) && !this.#excused.has(each));
      const most = this.#world.database.get(kinds.cluster, "c").spec.disruption.maxUnavailable;
      const tookOne = out.some((each) => !outOf(before).includes(each));
      this.#world.check(() => assert.ok(!tookOne || out.length <= most, `budget: ${out} are out, and ${most} may be`));
    }
  }
}
