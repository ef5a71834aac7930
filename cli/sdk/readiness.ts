import { isReady as isWholeReady } from "../../libs/api/conditions.js";
import type { Condition, Metadata } from "../../libs/api/generated/messages.js";

type Converging = Readonly<{ metadata?: Metadata | undefined; status?: { conditions: Condition[] } | undefined }>;

/** True if its `Ready` condition holds for its present spec, and it is not being deleted. */
export function isReady({ metadata, status }: Converging): boolean {
  return metadata !== undefined && status !== undefined && isWholeReady({ metadata, spec: {}, status });
}
