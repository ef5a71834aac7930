// Moves snapshots between an agent and the hub.

import { withDeadline } from "../../../../../libs/base/waiting.js";
import type { KeyFiles } from "../../../../../libs/model/kubernetes/key-files.js";
import { PIECE_BYTES, SnapshotCheck } from "../../../../../libs/model/kubernetes/snapshot-check.js";
import type { WithHub } from "../step.js";

type SnapshotStream = AsyncIterable<Buffer> | Iterable<Buffer>;

/** How many pieces may be unacknowledged at once. This bounds the memory that both ends use. */
const WINDOW = 4;

/** Cuts a snapshot into pieces of equal size. An empty piece marks the end, and follows only a complete snapshot. */
async function* piecesOf(snapshot: SnapshotStream): AsyncGenerator<Buffer> {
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

/**
 * Sends a snapshot's pieces. `awaitAnswer` waits for one answer, and resolves to whether the hub has stored them all.
 */
async function sendPieces(
  snapshot: SnapshotStream,
  send: (data: Buffer, index: number) => void,
  awaitAnswer: () => Promise<boolean>,
): Promise<void> {
  let sent = 0;
  let isStored = false;
  for await (const data of piecesOf(snapshot)) {
    send(data, sent);
    sent++;
    if (sent >= WINDOW) isStored = await awaitAnswer();
    if (isStored) return;
  }
  while (!isStored) isStored = await awaitAnswer();
}

/** Resolves once the hub has verified and stored the snapshot. The key files travel with its first piece. */
export function sendSnapshot(
  withHub: WithHub,
  backup: string,
  snapshot: SnapshotStream,
  stop: AbortSignal,
  keyFiles: KeyFiles = {},
): Promise<void> {
  return withHub((hub) =>
    withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
      const { send, responses } = hub.sendSnapshot(signal);
      const answers = responses[Symbol.asyncIterator]();

      function sendPiece(data: Buffer, index: number): void {
        send({ backup, data, keyFiles: index === 0 ? keyFiles : {} });
      }

      async function awaitAnswer(): Promise<boolean> {
        const { done, value } = await answers.next();
        signal.throwIfAborted();
        if (done) throw new Error("the hub has not kept the snapshot");
        return value.kept;
      }

      await sendPieces(snapshot, sendPiece, awaitAnswer);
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
