import type { Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { durationMs } from "../../../libs/api/units.js";

export const DEFAULT_CALL_TIMEOUT_MS = 600_000;

export function callTimeoutOf({ spec }: Whole<Provider>): number {
  return durationMs(spec.callTimeout) || DEFAULT_CALL_TIMEOUT_MS;
}
