import { isReady as isCompleteResourceReady } from "../../libs/api/conditions.js";
import type { Condition, Metadata } from "../../libs/api/generated/messages.js";

type ResourceWithConditions = Readonly<{
  metadata?: Metadata | undefined;
  status?: { conditions: Condition[] } | undefined;
}>;

/** Returns true if the resource's `Ready` condition is true for its current spec, and it is not being deleted. */
export function isReady({ metadata, status }: ResourceWithConditions): boolean {
  if (metadata === undefined || status === undefined) return false;
  return isCompleteResourceReady({ metadata, spec: {}, status });
}
