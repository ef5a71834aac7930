// Backups of a simulated cluster, which travel and are kept as real ones are.
import { createHash } from "node:crypto";
import { NodeAction, type NodeOperation, RestorePhase } from "../../../../../libs/api/index.js";
import type { ClusterContents } from "../../../../../libs/simulator/simulated-cluster.js";
import type { WithHub } from "../step.js";
import { fetchSnapshot, sendSnapshot } from "./transfer.js";

/** Text in the frame of an etcd snapshot. */
export function asSnapshot(text: string): Buffer {
  const database = Buffer.alloc(Math.ceil(Buffer.byteLength(text) / 512) * 512, " ");
  database.write(text);
  return Buffer.concat([database, createHash("sha256").update(database).digest()]);
}

export async function transferSimulated(
  { action, snapshot: task }: NodeOperation,
  contents: ClusterContents,
  withHub: WithHub,
  signal: AbortSignal,
): Promise<void> {
  const name = task?.backup?.name ?? "";
  if (action === NodeAction.SNAPSHOT) await sendSnapshot(withHub, name, [asSnapshot(JSON.stringify(contents))], signal);
  if (task?.phase === RestorePhase.PREPARE) await fetchSnapshot(withHub, name, async () => undefined, signal);
}
