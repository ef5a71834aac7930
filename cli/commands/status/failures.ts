import { healthOf, reasonOf } from "../../../libs/api/conditions.js";
import type { Entry } from "../../../libs/api/kinds.js";
import { remedyOf } from "../../../libs/api/reasons.js";
import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";

/** A resource that is failing. The field names appear in `oakum status -o json`. */
export type FailingResource = Readonly<{ kind: string; name: string; reason: string; remedy: string }>;

export function findFailures(entries: readonly Entry[]): FailingResource[] {
  return entries
    .filter(({ resource }) => healthOf(resource) === "failing")
    .map(({ kind, resource }) => {
      const subject = { kind: kind.name, name: resource.metadata.name };
      const reason = reasonOf(resource);
      return { ...subject, reason, remedy: remedyOf(reason, subject) };
    });
}

/** Failures of one kind and reason share a line, which ends with the remedy for the first of them. */
export function describeFailures(failures: readonly FailingResource[]): string[] {
  const groups = groupBy(failures, ({ kind, reason }) => `${kind} ${reason}`);
  return [...groups.values()].flatMap((alike) => {
    const [first] = alike;
    if (first === undefined) return [];
    return `${first.kind} ${listSome(alike.map(({ name }) => name))} (${first.reason}): ${first.remedy}`;
  });
}
