// Cordons and uncordons a Node, and keeps a drain's record in the Node's annotations.
import type { NodeObject } from "../clients/api-objects.js";
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { listPodsOn } from "./pods.js";

/** A drain's progress. It is kept on the Node, because a restarted agent or another host may make the next attempt. */
export type DrainRecord = Readonly<{
  drainId: string;
  cordonedAtMs: number;
  /** The pods that were on the node when it was cordoned. */
  podUids: readonly string[];
  /** The time from which the drain has been waiting only for volumes. */
  podsGoneAtMs?: number;
}>;

/** This annotation marks a cordon as oakum's, so that oakum never lifts someone else's. */
const OWN_CORDON = "oakum/cordoned";
const RECORD = "oakum/drain";

/** Others can edit a Node. A record that cannot be read counts as none, and the drain then starts over. */
function readRecord(node: NodeObject): DrainRecord | undefined {
  try {
    const record = JSON.parse(node.metadata.annotations?.[RECORD] ?? "") as DrainRecord;
    return Number.isFinite(record.cordonedAtMs) && Array.isArray(record.podUids) ? record : undefined;
  } catch {
    return undefined;
  }
}

export function saveRecord(api: ApiServer, node: NodeObject, record: DrainRecord, signal: AbortSignal): Promise<void> {
  const annotations = { [RECORD]: JSON.stringify(record) };
  return api.patch(nodePath(node.metadata.name), { metadata: { annotations } }, signal);
}

/**
 * Cordons the node, and resolves to the drain's record. If someone has lifted the cordon since an earlier attempt, any
 * pod may have arrived, so the drain starts over.
 */
export async function ensureCordon(
  api: ApiServer,
  node: NodeObject,
  drainId: string,
  signal: AbortSignal,
): Promise<DrainRecord> {
  const { name } = node.metadata;
  if (node.spec.unschedulable) {
    const earlier = readRecord(node);
    if (earlier?.drainId === drainId) return earlier;
  } else {
    const annotations = { [OWN_CORDON]: "true", [RECORD]: null };
    await api.patch(nodePath(name), { metadata: { annotations }, spec: { unschedulable: true } }, signal);
  }
  // The pods are listed after the cordon, so that none can be scheduled in between.
  const cordonedAtMs = Date.now();
  const pods = await listPodsOn(api, name, signal);
  const record = { drainId, cordonedAtMs, podUids: pods.map(({ metadata }) => metadata.uid) };
  await saveRecord(api, node, record, signal);
  return record;
}

export async function liftOwnCordon(api: ApiServer, node: NodeObject, signal: AbortSignal): Promise<void> {
  const { name, annotations = {} } = node.metadata;
  const isOwn = OWN_CORDON in annotations;
  if (!isOwn && !(RECORD in annotations)) return;
  const metadata = { annotations: { [OWN_CORDON]: null, [RECORD]: null } };
  await api.patch(nodePath(name), { metadata, spec: isOwn ? { unschedulable: null } : {} }, signal);
}
