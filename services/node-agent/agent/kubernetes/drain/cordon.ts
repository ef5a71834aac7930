// A Node's cordon, and the record that a drain keeps beside it.
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { podsOn } from "./pods.js";

export type Node = Readonly<{
  metadata: Readonly<{ name: string; annotations?: Readonly<Record<string, string>> }>;
  spec: Readonly<{ unschedulable?: boolean }>;
  status?: Readonly<{
    conditions?: readonly Readonly<{ type: string; status: string }>[];
    volumesAttached?: readonly Readonly<{ name: string }>[];
  }>;
}>;

/** It is kept on the Node, because the next attempt may be made by a restarted agent, or by another host's. */
export type DrainRecord = Readonly<{
  drainId: string;
  cordonedAtMs: number;
  /** The pods that were on the node at the cordon. */
  podUids: readonly string[];
  /** Set once the drain waits for nothing but volumes. */
  podsGoneAtMs?: number;
}>;

/** Marks a cordon as oakum's, so that it never lifts someone else's. */
const OWN_CORDON = "oakum/cordoned";
const RECORD = "oakum/drain";

/** Others can edit a Node. A record that cannot be read counts as none, and the drain then starts over. */
function recordOn(node: Node): DrainRecord | undefined {
  try {
    const record = JSON.parse(node.metadata.annotations?.[RECORD] ?? "") as DrainRecord;
    return Number.isFinite(record.cordonedAtMs) && Array.isArray(record.podUids) ? record : undefined;
  } catch {
    return undefined;
  }
}

export function saveRecord(api: ApiServer, node: Node, record: DrainRecord, signal: AbortSignal): Promise<void> {
  const annotations = { [RECORD]: JSON.stringify(record) };
  return api.patch(nodePath(node.metadata.name), { metadata: { annotations } }, signal);
}

/** If someone has lifted the cordon meanwhile, any pod may have arrived, so the drain starts over. */
export async function ensureCordon(
  api: ApiServer,
  node: Node,
  drainId: string,
  signal: AbortSignal,
): Promise<DrainRecord> {
  const { name } = node.metadata;
  if (node.spec.unschedulable) {
    const earlier = recordOn(node);
    if (earlier?.drainId === drainId) return earlier;
  } else {
    const annotations = { [OWN_CORDON]: "true", [RECORD]: null };
    await api.patch(nodePath(name), { metadata: { annotations }, spec: { unschedulable: true } }, signal);
  }
  // The pods are listed after the cordon, so that none can be scheduled in between.
  const cordonedAtMs = Date.now();
  const pods = await podsOn(api, name, signal);
  const record = { drainId, cordonedAtMs, podUids: pods.map(({ metadata }) => metadata.uid) };
  await saveRecord(api, node, record, signal);
  return record;
}

export async function liftOwnCordon(api: ApiServer, node: Node, signal: AbortSignal): Promise<void> {
  const { name, annotations = {} } = node.metadata;
  const isOwn = OWN_CORDON in annotations;
  if (!isOwn && !(RECORD in annotations)) return;
  const metadata = { annotations: { [OWN_CORDON]: null, [RECORD]: null } };
  await api.patch(nodePath(name), { metadata, spec: isOwn ? { unschedulable: null } : {} }, signal);
}
