import { durationMs } from "../../../../../libs/api/units.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import type { ApiServer } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { StepContext } from "../step.js";

/** As kubeadm's own. */
const DEFAULT_MS = 240_000;
/** A program that refuses its settings may well answer once before it ends. */
const STEADY_FOR_MS = 2_000;
const API_STARTS_WITHIN_MS = 60_000;
/** A kubelet of a new minor reports its Node Ready first, and restarts the static pods a few seconds later. */
const API_STEADY_FOR_MS = 10_000;

async function comesTrue(
  holds: () => Promise<boolean>,
  { withinMs, steadyForMs }: Readonly<{ withinMs: number; steadyForMs: number }>,
  signal: AbortSignal,
): Promise<boolean> {
  const untilMs = performance.now() + withinMs;
  for (let sinceMs: number | undefined; ; await sleep(500, signal)) {
    signal.throwIfAborted();
    sinceMs = (await holds()) ? (sinceMs ?? performance.now()) : undefined;
    if (sinceMs === undefined && performance.now() > untilMs) return false;
    if (sinceMs !== undefined && performance.now() - sinceMs >= steadyForMs) return true;
  }
}

/** Resolves to whether `holds` came true, and stayed so, within that timeout of the class. */
export function untilSteady(
  { operation, signal }: StepContext,
  timeout: "kubeletHealthCheck" | "controlPlaneComponentHealthCheck",
  holds: () => Promise<boolean>,
): Promise<boolean> {
  const withinMs = durationMs(operation.bootstrap?.timeouts[timeout]) || DEFAULT_MS;
  return comesTrue(holds, { withinMs, steadyForMs: STEADY_FOR_MS }, signal);
}

/** It gives up in silence on one that stays down, which the planner sees by itself. */
export async function untilApiServerStaysUp(api: ApiServer, signal: AbortSignal): Promise<void> {
  const patience = { withinMs: API_STARTS_WITHIN_MS, steadyForMs: API_STEADY_FOR_MS };
  await comesTrue(() => api.isReady(signal), patience, signal);
}

/** One that has just started refuses even its admin, until it has read who may do what. */
export async function readyApiServer({ places, signal }: StepContext): Promise<ApiServer> {
  const api = await apiServerAt(places);
  for (
    const untilMs = performance.now() + API_STARTS_WITHIN_MS;
    !(await api.isReady(signal));
    await sleep(500, signal)
  ) {
    signal.throwIfAborted();
    if (performance.now() > untilMs) throw new Error(`the API server at ${api.url} is not ready`);
  }
  return api;
}
