import { healthOf, reasonOf } from "../../../libs/api/conditions.js";
import type { Entry } from "../../../libs/api/kinds.js";
import { remedyOf } from "../../../libs/api/reasons.js";
import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";

export type Failure = Readonly<{ kind: string; name: string; reason: string; remedy: string }>;

export function failuresOf(entries: readonly Entry[]): Failure[] {
  return entries
    .filter(({ resource }) => healthOf(resource) === "failing")
    .map(({ kind, resource }) => {
      const subject = { kind: kind.name, name: resource.metadata.name };
      const reason = reasonOf(resource);
      return { ...subject, reason, remedy: remedyOf(reason, subject) };
    });
}

/** Those of one kind and reason share a line, which ends with the remedy for the first of them. */
export function describeFailures(failures: readonly Failure[]): string[] {
  const alike = groupBy(failures, ({ kind, reason }) => `${kind} ${reason}`);
  return [...alike.values()].flatMap((some) => {
    const names = listSome(some.map(({ name }) => name));
    return some.slice(0, 1).map(({ kind, reason, remedy }) => `${kind} ${names} (${reason}): ${remedy}`);
  });
}
