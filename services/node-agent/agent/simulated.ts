import { simulatedSystem } from "../drivers/simulated-system.js";
import { type AgentOptions, runAgent } from "./agent.js";

/** The real agent, over real gRPC, on a host that exists only in its state folder. */
export async function runSimulatedAgent(
  options: Omit<AgentOptions, "system"> & Readonly<{ hostname: string }>,
  signal: AbortSignal,
): Promise<void> {
  await runAgent({ ...options, system: await simulatedSystem(options.hostname, options.stateDir) }, signal);
}
