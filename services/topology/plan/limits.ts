// A plan that cannot be completed is refused, because its reader takes it to show everything that will happen.
import { status } from "@grpc/grpc-js";
import type { Cluster } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { count } from "../../../libs/base/text.js";
import { wantedMachines } from "../../../libs/model/kinds/cluster/machine-counts.js";
import { MAX_PLAN_MACHINES, withCommas } from "../../../libs/model/manifest/limits.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { PlanStep } from "../cluster/planner/steps/decision.js";

const MAX_PLAN_SECONDS = 60;
const MAX_STEPS_NAMED = 8;

/** Counts the time and the machines that one plan has used, over all its projects and clusters. */
export class PlanLimits {
  /** The plan's deadline, as a time of `performance.now()`. */
  readonly endsAtMs = performance.now() + MAX_PLAN_SECONDS * 1_000;
  #machines = 0;

  /**
   * Counts clusters before they are planned, and throws if they are too large. A shrinking cluster counts at today's
   * size.
   */
  admitClusters(clusters: readonly Whole<Cluster>[]): void {
    for (const cluster of clusters) {
      const wanted = wantedMachines(cluster, () => undefined);
      this.#machines += Math.max(wanted, cluster.status.machines);
    }
    if (this.#machines <= MAX_PLAN_MACHINES) return;
    const message =
      `one plan is limited to ${withCommas(MAX_PLAN_MACHINES)} machines, and the clusters that this would change have ` +
      `${withCommas(this.#machines)}; plan fewer clusters at once`;
    throw new ApiError(status.RESOURCE_EXHAUSTED, "PLAN_TOO_LARGE", message);
  }
}

/** The error for a plan that ran out of time. `steps` are those that had been worked out for the cluster by then. */
export function incompletePlan(cluster: string, steps: readonly PlanStep[]): ApiError {
  const first = steps.slice(0, MAX_STEPS_NAMED).map(({ action, name }) => `${action} ${name}`);
  const beginning = first.length > 0 ? ` (beginning with ${first.join(", ")})` : "";
  const message =
    `the plan is incomplete: it was given up after ${MAX_PLAN_SECONDS} s, ${count(steps.length, "step")} into ` +
    `Cluster ${cluster}${beginning}; plan fewer clusters, or defer some groups and plan the rest`;
  return new ApiError(status.RESOURCE_EXHAUSTED, "PLAN_TOO_LONG", message);
}
