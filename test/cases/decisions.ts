// Each kind of case translates its fields into a call of a function that the cluster planner uses.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { ConditionStatus, DeletePolicy, HealthCheck } from "../../libs/api/index.js";
import { isAmount, parseRange, rollingLimits } from "../../libs/model/cluster/amounts.js";
import { chooseHealthCheck, deferrals } from "../../libs/model/cluster/blueprint.js";
import { hasQuorum } from "../../libs/model/kubernetes/quorum.js";
import { controlPlaneSteps, objectionTo } from "../../libs/model/kubernetes/upgrade-path.js";
import { withoutV } from "../../libs/model/kubernetes/versions.js";
import { mergeHandlers, mergeHooks } from "../../services/topology/cluster/planner/facts/hook-replies.js";
import { grow, shrink } from "../../services/topology/cluster/planner/groups/arithmetic.js";
import { chooseLeaving } from "../../services/topology/cluster/planner/groups/delete-order.js";
import { judgeHealth, unhealthyAllowance } from "../../services/topology/cluster/planner/health/verdicts.js";
import { DONE } from "../../services/topology/cluster/planner/steps/progress.js";
import { trackControlPlane, trackWorker } from "../../services/topology/cluster/planner/versions/trackers.js";
import { workerPath } from "../../services/topology/cluster/planner/versions/worker-paths.js";

const NOW_MS = Date.UTC(2030, 0);
const ago = (seconds) => (seconds === null ? undefined : new Date(NOW_MS - seconds * 1_000));
const FLAGS = ["provisioning", "upgrading", "scaling", "pendingUpgrade", "startingUpgrade", "waitingForWorkers"];

/** A manifest does not tell `5` from `"5"`, but these cases do: there, text must be a percentage. */
function amount(value) {
  if (value === null) return "";
  if (!isAmount(String(value)) || (typeof value === "string" && !value.endsWith("%")))
    throw new RangeError(`${value} is no amount`);
  return String(value);
}
const limitsOf = ({ maxSurge, maxUnavailable, replicas }) =>
  rollingLimits({ maxSurge: amount(maxSurge), maxUnavailable: amount(maxUnavailable) }, replicas);

/**
 * For each kind of case, a function from what is given to the outcome. A RangeError means that the input is refused.
 */
const KINDS = {
  "control-plane-version"({ target, controlPlane, plan, deploymentPlan, poolPlan, owedHooks, hookReplies, ...given }) {
    const { specVersion, statusVersion, replicas } = controlPlane ?? {};
    const current = controlPlane
      ? {
          specVersion,
          statusVersion: statusVersion ?? undefined,
          scaling: replicas ? replicas.wanted !== replicas.observed : false,
        }
      : undefined;
    const workersUpgrading = given.upgradingDeployments.length + given.upgradingPools.length > 0;
    const calledHooks = [];
    function askHook(hook) {
      calledHooks.push(hook);
      return { isDone: !hookReplies[hook] };
    }
    const workerPaths = [deploymentPlan, poolPlan];
    const state = trackControlPlane(
      { target, current, path: plan, workerPaths, workersUpgrading, pendingHooks: owedHooks },
      { askHook, check: () => DONE, backUp: () => DONE },
    );
    const error = calledHooks.some((hook) => hookReplies[hook] === "fail");
    return { ...state, owedHooks: state.pendingHooks, calledHooks, error };
  },
  "worker-version"({ current, plan, controlPlaneFlags, upgrading, blockingHooks, ...given }) {
    const controlPlane = Object.fromEntries(FLAGS.map((flag) => [flag, controlPlaneFlags.includes(flag)]));
    controlPlane.hookHoldsWorkers = blockingHooks.some((hook) =>
      ["AfterControlPlaneUpgrade", "BeforeWorkersUpgrade"].includes(hook),
    );
    const input = { ...given, current: current ?? undefined, path: plan, controlPlane, upgrading: upgrading.length };
    const { version, pendingCreate = false, heldBy } = trackWorker(input);
    return { version, pendingCreate, pendingUpgrade: heldBy !== undefined };
  },
  "worker-deferral": ({ marks }) => ({
    deferred: deferrals(
      marks.map((mark) => ({ deferUpgrade: mark === "defer", holdUpgradeSequence: mark === "hold" })),
    ),
  }),
  "upgrade-plan"({ classVersions, controlPlane, oldestWorker, target }) {
    const steps = controlPlaneSteps(controlPlane, target, classVersions);
    if (steps.problem) return { error: true };
    const all = oldestWorker ? [oldestWorker] : [];
    return { controlPlane: steps, workers: workerPath({ all, inList: all, following: all }, controlPlane, steps) };
  },
  "hook-aggregate"({ replies }) {
    const { retryAfterSeconds, message } = mergeHooks(replies.map((reply) => ({ message: "", ...reply })));
    return { retryAfterSeconds, hooksInMessage: message.match(/\b(Before|After)\w+/g) ?? [] };
  },
  "handler-aggregate": ({ replies }) => mergeHandlers(replies),
  "health-check-enabled"({ hasMachines, inClass, inTopology, enable }) {
    const defined = (isDefined) =>
      HealthCheck.fromPartial(isDefined ? { unhealthyConditions: [{ type: "Ready" }] } : {});
    const own = { ...defined(inTopology), enable: enable ?? undefined };
    // A class with no machines for its control plane has no such group at all.
    const chosen = hasMachines ? chooseHealthCheck(inClass ? defined(true) : undefined, own) : undefined;
    return { enabled: chosen !== undefined, definitionFrom: chosen && (chosen === own ? "topology" : "class") };
  },
  "machine-health"({ node, ageSeconds, infraReadySeconds, badConditionSeconds, failureReason, ...given }) {
    const bad = { type: "Ready", status: ConditionStatus.UNKNOWN };
    const check = HealthCheck.fromPartial({
      unhealthyConditions: [{ ...bad, timeout: { seconds: given.conditionTimeoutSeconds } }],
      startupTimeout: given.startupTimeoutSeconds === null ? undefined : { seconds: given.startupTimeoutSeconds },
    });
    const conditions = badConditionSeconds === null ? [] : [{ ...bad, since: ago(badConditionSeconds) }];
    const facts = {
      canTell: true,
      node,
      conditions,
      failure: failureReason ?? undefined,
      startedAt: [ageSeconds, infraReadySeconds, 3_600].map(ago),
    };
    const { verdict, leftMs } = judgeHealth(check, facts, NOW_MS);
    return { verdict, secondsLeft: leftMs === undefined ? null : leftMs / 1_000 };
  },
  "health-check-remediation"({ maxUnhealthy, range, machines, healthy }) {
    if (range !== null && !parseRange(range)) throw new RangeError(`${range} is no range`);
    return unhealthyAllowance({ maxUnhealthy: amount(maxUnhealthy), unhealthyRange: range ?? "" }, machines, healthy);
  },
  "rolling-update": limitsOf,
  "rolling-step"(given) {
    const rollout = { ...given, limits: limitsOf(given) };
    return given.phase === "grow" ? { newWanted: grow(rollout) } : { oldWanted: shrink(rollout) };
  },
  "delete-order"({ policy, count, machines }) {
    const standings = { ok: "fine", deleting: "deleting", annotated: "marked", nodeHealthUnknown: "unsure" };
    const candidates = machines.map(({ name, ageDays, state }) => ({
      name,
      zone: "",
      standing: standings[state],
      createdAt: ago(ageDays === null ? null : ageDays * 86_400),
    }));
    return {
      deleted: chooseLeaving(candidates, candidates, count, DeletePolicy[policy.toUpperCase()]).map(({ name }) => name),
    };
  },
  "quorum-safety": ({ otherHealthy, otherUnhealthy }) => ({
    safe: hasQuorum([
      ...Array(otherHealthy).fill({ healthy: true }),
      ...Array(otherUnhealthy).fill({ healthy: false }),
    ]),
  }),
  "version-change"({ classVersions, controlPlane, ...given }) {
    const current = controlPlane
      ? { ...controlPlane, statusVersion: controlPlane.statusVersion ?? undefined }
      : undefined;
    return { allowed: objectionTo({ ...given, listed: classVersions, controlPlane: current }) === undefined };
  },
};

function outcomeOf({ kind, given }) {
  if (!Object.hasOwn(KINDS, kind)) return { unknownKind: kind };
  try {
    return { error: false, ...KINDS[kind](given) };
  } catch (error) {
    if (error instanceof RangeError) return { error: true };
    throw error;
  }
}

/** The order of owed hooks means nothing, so they are compared as a set. */
const comparable = (key, value) => (key === "owedHooks" && Array.isArray(value) ? value.toSorted() : value);

/** Returns a line for each expected field that the outcome of a case does not match. */
function mismatchesOf(decision) {
  const outcome = outcomeOf(decision);
  return Object.entries(decision.expect)
    .filter(([key, expected]) => !isDeepStrictEqual(comparable(key, outcome[key]), comparable(key, expected)))
    .map(([key, expected]) => `${key} is ${JSON.stringify(outcome[key])}, not ${JSON.stringify(expected)}`);
}

/** Checks the cases of a JSON file, and prints those that fail. Returns whether all of them pass. */
export function checkDecisions(path) {
  // The cases write versions with a leading v, which oakum does not store.
  const file = JSON.parse(readFileSync(path, "utf8"), (_key, value) =>
    typeof value === "string" ? withoutV(value) : value,
  );
  const cases = Array.isArray(file) ? file : file.cases;
  let failed = 0;
  for (const decision of cases) {
    const mismatches = mismatchesOf(decision);
    for (const mismatch of mismatches) console.log(`FAILED ${decision.id}: ${mismatch}`);
    if (mismatches.length > 0) failed++;
  }
  console.log(`${cases.length - failed} passed, ${failed} failed`);
  return failed === 0;
}
