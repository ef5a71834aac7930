// Backups of a simulated cluster. They are sent to the hub and stored there exactly as real ones are.
import { createHash } from "node:crypto";
import { NodeAction, type NodeOperation, RestorePhase } from "../../../../../libs/api/index.js";
import type { ClusterContents } from "../../../../../libs/simulator/simulated-cluster.js";
import type { WithHub } from "../step.js";
import { fetchSnapshot, sendSnapshot } from "./transfer.js";

const SECTOR_BYTES = 512;

/** Frames text as an etcd snapshot, which is a whole number of sectors followed by their SHA-256. */
export function asSnapshot(text: string): Buffer {
  const database = Buffer.alloc(Math.ceil(Buffer.byteLength(text) / SECTOR_BYTES) * SECTOR_BYTES, " ");
  database.write(text);
  return Buffer.concat([database, createHash("sha256").update(database).digest()]);
}

/** Sends or fetches the snapshot that an operation calls for. For any other operation, it does nothing. */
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
