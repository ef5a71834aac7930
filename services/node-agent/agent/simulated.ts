import type { SimulatedSurroundings } from "../../../libs/simulator/shared-cluster.js";
import { runAgent } from "./agent.js";
import { simulatedNode } from "./kubernetes/simulated-node.js";
import type { LinkParts } from "./link/hub-link.js";
import { StateFolder } from "./state-folder.js";
import { simulatedSystem } from "./system/simulated-system.js";

type SimulatedAgentOptions = Omit<LinkParts, "system" | "folder" | "kubernetes"> &
  Readonly<{ hostname: string; stateDir: string; surroundings?: SimulatedSurroundings }>;

/** Runs the real agent, over real gRPC, on a host that exists only in its state folder. */
export async function runSimulatedAgent(
  { hostname, stateDir, surroundings, ...link }: SimulatedAgentOptions,
  signal: AbortSignal,
): Promise<void> {
  const system = await simulatedSystem(hostname, stateDir);
  const kubernetes = surroundings && simulatedNode(hostname, system, surroundings);
  await runAgent({ ...link, system, kubernetes, folder: new StateFolder(stateDir) }, signal);
}
