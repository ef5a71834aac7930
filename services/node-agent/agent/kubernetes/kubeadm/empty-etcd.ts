// etcd creates its write-ahead log first, and records its own membership in it a moment later. If it is stopped in
// between, it comes back as a cluster of no members, and never elects a leader.
import { createReadStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { unlessMissing } from "../../../../../libs/base/files.js";
import type { StepContext } from "../step.js";
import { containerOf, startPods, stopPods } from "./control-plane-pods.js";
import { flagOf } from "./pod-manifest.js";

const FIRST_LOG = "member/wal/0000000000000000-0000000000000000.wal";
/** etcd fills a new log with zeros. These bytes lie after its header, so they stay zero until the first entry. */
const AFTER_HEADER = { start: 96, end: 4095 };

async function hasEmptyLog(dataDir: string): Promise<boolean> {
  const bytes = await unlessMissing(buffer(createReadStream(join(dataDir, FIRST_LOG), AFTER_HEADER)));
  return bytes?.every((byte) => byte === 0) ?? false;
}

/** Removes the data of an etcd that has never recorded anything, so that it starts afresh. Other data is left alone. */
export async function resetEmptyEtcd({ places, signal }: StepContext): Promise<void> {
  const etcd = await containerOf(places, "etcd");
  const dataDir = etcd && flagOf(etcd, "data-dir");
  if (dataDir && (await hasEmptyLog(dataDir))) {
    await stopPods(places, signal);
    // An etcd that was just starting may have written its first entry since, so the log is read again.
    if (await hasEmptyLog(dataDir)) await rm(join(dataDir, "member"), { recursive: true, force: true });
  }
  // An earlier try may have ended with the pods stopped.
  await startPods(places);
}
