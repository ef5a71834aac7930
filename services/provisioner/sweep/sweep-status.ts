// What is stored about a Provider after a sweep.

import type { Verdict } from "../../../libs/api/conditions.js";
import { conditionFalse, conditionOf, conditionTrue, SWEPT, withConditions } from "../../../libs/api/conditions.js";
import { ConditionStatus, type EnsuredResource, type Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import { kinds, referenceTo } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";
import { count, listSome } from "../../../libs/base/text.js";
import type { Transaction } from "../../../libs/store/commit.js";
import type { NewEvent } from "../../../libs/store/writes.js";
import { liftFinalizer, updateStatus } from "../../../libs/store/writes.js";
import { RESOURCES_FINALIZER } from "../graph/graph.js";
import type { SweepResult } from "./sweep.js";

const MAX_UNKNOWN_IN_STATUS = 100;

function warning(provider: Whole<Provider>, reason: string, message: string): NewEvent {
  return { subject: referenceTo(kinds.provider, provider), reason, message, warning: true };
}

function describeUnknown(ids: readonly string[]): string {
  return `${count(ids.length, "unknown instance")}: ${listSome(ids)}; no resource is deleted meanwhile`;
}

function instanceEvents(provider: Whole<Provider>, { harvested, unknown }: SweepResult): NewEvent[] {
  const newlyFound = unknown
    .slice(0, MAX_UNKNOWN_IN_STATUS)
    .filter((id) => !provider.status.unknownInstances.includes(id));
  return [
    ...harvested.map((id) => warning(provider, "Harvested", `the unknown instance ${id} is destroyed`)),
    ...newlyFound.map((id) =>
      warning(provider, "UnknownInstance", `the instance ${id} has this Provider's tag, and no machine`),
    ),
  ];
}

function sweptVerdict({ error, unknown }: SweepResult): Verdict {
  if (error) return conditionFalse("SweepFailed", error);
  if (unknown.length > 0) return conditionFalse("UnknownInstances", describeUnknown(unknown));
  return conditionTrue("Swept");
}

/** A sweep that has failed may not have reached every resource, so the others keep their earlier entries. */
function resourcesAfter({ status }: Whole<Provider>, { ensured, error }: SweepResult): EnsuredResource[] {
  const notReached = error ? status.resources.filter(({ id }) => !ensured.some((other) => other.id === id)) : [];
  return [...ensured, ...notReached].sort((a, b) => compareText(a.id, b.id));
}

/** Returns the transaction that stores a sweep's result in the Provider's status. */
export function recordSweep(provider: Whole<Provider>, result: SweepResult, now: Date): Transaction {
  const verdict = sweptVerdict(result);
  // A Provider that has never had a resource or a problem gets no Swept condition, which spares it the write.
  const hasCondition =
    verdict.status !== ConditionStatus.TRUE ||
    provider.metadata.finalizers.length > 0 ||
    conditionOf(provider, SWEPT) !== undefined;
  const write = updateStatus(kinds.provider, provider, {
    ...result.survey,
    conditions: withConditions(provider.status.conditions, hasCondition ? { [SWEPT]: verdict } : {}, now),
    resources: resourcesAfter(provider, result),
    unknownInstances: result.unknown.slice(0, MAX_UNKNOWN_IN_STATUS),
  });
  return { writes: [write], events: instanceEvents(provider, result) };
}

/** Returns the transaction that lets a deleted Provider go after its last sweep, and warns of what that has left. */
export function finishCleanUp(
  provider: Whole<Provider>,
  result: SweepResult,
  disksLeft: readonly string[],
): Transaction {
  const events = instanceEvents(provider, result);
  if (result.unknown.length > 0) events.push(warning(provider, "ResourcesLeft", describeUnknown(result.unknown)));
  if (disksLeft.length > 0)
    events.push(warning(provider, "ResourcesLeft", `it keeps the volumes ${listSome(disksLeft)}`));
  return { writes: [liftFinalizer(kinds.provider, provider, RESOURCES_FINALIZER)], events };
}

/** Returns the transaction that lets a deleted Provider go although its clean-up keeps failing. */
export function abandonCleanUp(provider: Whole<Provider>, error: string): Transaction {
  return {
    writes: [liftFinalizer(kinds.provider, provider, RESOURCES_FINALIZER)],
    events: [warning(provider, "ResourcesLeft", `its resources may be left: ${error}`)],
  };
}
