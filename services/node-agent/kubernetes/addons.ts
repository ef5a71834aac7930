import type { ApiServer } from "./api-server.js";
import type { Step } from "./step.js";

export const applyAddons: Step = () => Promise.reject(new Error("this agent applies no add-ons"));

export async function unavailableAddons(_api: ApiServer, _signal: AbortSignal): Promise<string[]> {
  return [];
}
