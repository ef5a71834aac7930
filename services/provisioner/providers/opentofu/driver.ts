import { KeyedLimiter } from "../../../../libs/base/waiting.js";
import { callTimeoutOf } from "../call-timeout.js";
import type { ProviderDriver } from "../driver.js";
import { OpenTofuBackend } from "./backend.js";
import type { RunContext } from "./runs.js";

/** The first `tofu init` of a module downloads its providers. */
const DESCRIBE_TIMEOUT_MS = 600_000;

export function openTofuDriver(context: RunContext): ProviderDriver {
  const queues = new KeyedLimiter();
  return {
    downloadsAgent: true,
    describeTimeoutMs: DESCRIBE_TIMEOUT_MS,
    hasRemoteHosts: () => true,
    open: async (access) => new OpenTofuBackend(access, { context, queues, timeoutMs: callTimeoutOf(access.provider) }),
  };
}
