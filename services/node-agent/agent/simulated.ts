import { simulatedSystem } from "../drivers/simulated-system.js";
import { runAgent } from "./agent.js";
import type { LinkParts } from "./hub-link.js";
import { StateFolder } from "./state-folder.js";

/** The real agent, over real gRPC, on a host that exists only in its state folder. */
export async function runSimulatedAgent(
  {
    hostname,
    stateDir,
    ...link
  }: Omit<LinkParts, "system" | "folder"> & Readonly<{ hostname: string; stateDir: string }>,
  signal: AbortSignal,
): Promise<void> {
  await runAgent(
    { ...link, folder: new StateFolder(stateDir), system: await simulatedSystem(hostname, stateDir) },
    signal,
  );
}
