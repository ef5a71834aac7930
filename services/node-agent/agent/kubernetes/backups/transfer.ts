// Moves snapshots between an agent and the hub.

import { withDeadline } from "../../../../../libs/base/waiting.js";
import type { KeyFiles } from "../../../../../libs/model/kubernetes/key-files.js";
import { PIECE_BYTES, SnapshotCheck } from "../../../../../libs/model/kubernetes/snapshot-check.js";
import type { WithHub } from "../step.js";

/** How many pieces may be unacknowledged at once. This bounds the memory that both ends use. */
const WINDOW = 4;

/** Cuts a snapshot into pieces of equal size. An empty piece marks the end, and follows only a complete snapshot. */
async function* piecesOf(snapshot: AsyncIterable<Buffer> | Iterable<Buffer>): AsyncGenerator<Buffer> {
  const check = new SnapshotCheck();
  let piece = Buffer.allocUnsafe(PIECE_BYTES);
  let filled = 0;
  for await (const data of snapshot) {
    check.add(data);
    for (let taken = 0; taken < data.length; ) {
      const copied = data.copy(piece, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < PIECE_BYTES) continue;
      yield piece;
      piece = Buffer.allocUnsafe(PIECE_BYTES);
      filled = 0;
    }
  }
  check.finish();
  if (filled > 0) yield piece.subarray(0, filled);
  yield Buffer.alloc(0);
}

/** Resolves once the hub has verified and stored the snapshot. */
export function sendSnapshot(
  withHub: WithHub,
  backup: string,
  snapshot: AsyncIterable<Buffer> | Iterable<Buffer>,
  stop: AbortSignal,
  keyFiles: KeyFiles = {},
): Promise<void> {
  return withHub((hub) =>
    withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
      const { send, responses } = hub.sendSnapshot(signal);
      const answers = responses[Symbol.asyncIterator]();
      /** Waits for the hub's next acknowledgement, and resolves to whether the hub has stored the whole snapshot. */
      async function nextAnswer(): Promise<boolean> {
        const { done, value } = await answers.next();
        signal.throwIfAborted();
        if (done) throw new Error("the hub has not kept the snapshot");
        return value.kept;
      }

      let sent = 0;
      let isStored = false;
      for await (const data of piecesOf(snapshot)) {
        send({ backup, data, keyFiles: sent === 0 ? keyFiles : {} });
        sent++;
        if (sent >= WINDOW) isStored = await nextAnswer();
        if (isStored) return;
      }
      while (!isStored) isStored = await nextAnswer();
    }),
  );
}

/** Passes each piece of a stored snapshot to `write`, and rejects unless they add up to a complete snapshot. */
export function fetchSnapshot(
  withHub: WithHub,
  backup: string,
  write: (data: Buffer) => Promise<unknown>,
  signal: AbortSignal,
): Promise<void> {
  return withHub(async (hub) => {
    const check = new SnapshotCheck();
    for await (const { data } of hub.fetchSnapshot({ backup }, signal)) {
      check.add(data);
      await write(data);
    }
    signal.throwIfAborted();
    check.finish();
  });
}
