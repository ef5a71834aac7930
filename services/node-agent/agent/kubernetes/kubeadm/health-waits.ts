// Waits for a node's components to come up and stay up.
import { durationMs } from "../../../../../libs/api/units.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import type { ApiServer } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { StepContext } from "../step.js";

/** kubeadm's own default for both health checks. */
const DEFAULT_TIMEOUT_MS = 240_000;
/** A program that rejects its settings may answer once before it exits, so a single success is not enough. */
const STEADY_FOR_MS = 2_000;
const API_STARTS_WITHIN_MS = 60_000;
/** A kubelet of a new minor reports its Node Ready first, and restarts the static pods a few seconds later. */
const API_STEADY_FOR_MS = 10_000;
const POLL_MS = 500;

async function pollUntilSteady(
  check: () => Promise<boolean>,
  { withinMs, steadyForMs }: Readonly<{ withinMs: number; steadyForMs: number }>,
  signal: AbortSignal,
): Promise<boolean> {
  const deadlineMs = performance.now() + withinMs;
  let passingSinceMs: number | undefined;
  while (true) {
    signal.throwIfAborted();
    if (await check()) {
      passingSinceMs ??= performance.now();
      if (performance.now() - passingSinceMs >= steadyForMs) return true;
    } else {
      passingSinceMs = undefined;
      if (performance.now() > deadlineMs) return false;
    }
    await sleep(POLL_MS, signal);
  }
}

/** Resolves to whether `check` began to pass within the class's timeout of that name, and then kept passing. */
export function untilSteady(
  { operation, signal }: StepContext,
  timeout: "kubeletHealthCheck" | "controlPlaneComponentHealthCheck",
  check: () => Promise<boolean>,
): Promise<boolean> {
  const withinMs = durationMs(operation.bootstrap?.timeouts[timeout]) || DEFAULT_TIMEOUT_MS;
  return pollUntilSteady(check, { withinMs, steadyForMs: STEADY_FOR_MS }, signal);
}

/** An API server that stays down is not an error here, because the planner sees that for itself. */
export async function untilApiServerStaysUp(api: ApiServer, signal: AbortSignal): Promise<void> {
  const limits = { withinMs: API_STARTS_WITHIN_MS, steadyForMs: API_STEADY_FOR_MS };
  await pollUntilSteady(() => api.isReady(signal), limits, signal);
}

/**
 * Waits for this host's API server. Just after its start it refuses even its admin, until it has read the RBAC rules.
 */
export async function readyApiServer({ places, signal }: StepContext): Promise<ApiServer> {
  const api = await apiServerAt(places);
  const deadlineMs = performance.now() + API_STARTS_WITHIN_MS;
  while (!(await api.isReady(signal))) {
    signal.throwIfAborted();
    if (performance.now() > deadlineMs) throw new Error(`the API server at ${api.url} is not ready`);
    await sleep(POLL_MS, signal);
  }
  return api;
}
