import type { PendingQuery, Row, Sql, TransactionSql } from "postgres";
import { modelDigest } from "../api/descriptors.js";
import { describeMessage } from "../api/schema.js";
import { currentTrace, inChildSpan } from "../telemetry/spans.js";
import { Batcher } from "./batcher.js";
import type { History } from "./history.js";
import type { Lease } from "./leases.js";
import { base64Of, encodeEvent, encodeWrite } from "./rows.js";
import { withUnknownFields } from "./unknown-fields.js";
import { ConflictError, LeaseLostError, type NewEvent, type Write } from "./writes.js";

/** Writes and events that are stored together or not at all. */
export type Transaction = Readonly<{
  writes: readonly Write[];
  events?: readonly NewEvent[];
  /** Who the events name as their cause. */
  actor?: string;
  /** The transaction is refused unless this lease is still held. */
  lease?: Lease;
}>;

type SqlClient = Sql | TransactionSql;

/** A transaction as `oakum.commit_one` reads it. */
type CommitRequest = Readonly<{ json: string; leaseName: string | undefined }>;

/** What became of one transaction. `code` is null if it was stored, and `committed` is then its revision. */
type CommitOutcome = Readonly<{ committed: string; code: string | null; message: string }>;

/** Larger batches save little, and leave this process idle while Postgres works on them. */
const BATCH_TRANSACTIONS = 20;
const BATCH_BYTES = 1024 * 1024;

// The codes with which `oakum.commit_one` refuses a transaction.
const CONFLICT = "OK001";
const LEASE_LOST = "OK002";
/** Another release wrote the resource last, so its body may have fields that this release does not know. */
const WRITTEN_BY_OTHER_RELEASE = "OK004";

/**
 * Encodes writes so that each update keeps the stored fields that this release does not know. If a body changes between
 * this read and the commit, the commit's check of its revision fails.
 */
async function encodeKeepingUnknownFields(sql: SqlClient, writes: readonly Write[]): Promise<object[]> {
  const updatedUids = writes.filter(({ op }) => op === "update").map(({ resource }) => resource.metadata.uid);
  const rows = await sql<{ uid: string; body: Buffer }[]>`
    select uid, body from oakum.resources where uid = any(${updatedUids}::text[])`;
  const storedBodies = new Map(rows.map(({ uid, body }) => [uid, body]));

  return writes.map((write) => {
    const { op, kind, resource } = write;
    const stored = op === "update" ? storedBodies.get(resource.metadata.uid) : undefined;
    const merged = stored && withUnknownFields(describeMessage(kind.typeName), stored, kind.encode(resource));
    if (merged === undefined) return encodeWrite(write);
    // `mixed` records that no single release knows all of this body, so the next writer has to compare too.
    return { ...encodeWrite(write), body: base64Of(merged), mixed: true };
  });
}

/** `compared` tells the database that the writes already keep the fields that this release does not know. */
function toRequest(
  { events = [], actor = "", lease }: Transaction,
  { writes, compared }: Readonly<{ writes: object[]; compared?: true }>,
): CommitRequest {
  const encodedEvents = events.map((event) => encodeEvent(event, actor));
  const json = JSON.stringify({ writes, compared, events: encodedEvents, lease, trace: currentTrace() });
  return { json, leaseName: lease?.name };
}

async function toComparedRequest(sql: SqlClient, transaction: Transaction): Promise<CommitRequest> {
  const writes = await encodeKeepingUnknownFields(sql, transaction.writes);
  return toRequest(transaction, { writes, compared: true });
}

/** Returns the last three arguments of `oakum.commit_all` and `oakum.commit_onto`. */
function batchArguments(sql: SqlClient, requests: readonly CommitRequest[]): PendingQuery<Row[]> {
  const leaseNames = [...new Set(requests.flatMap(({ leaseName }) => leaseName ?? []))];
  const lines = requests.map(({ json }) => json).join("\n");
  return sql`${lines}, ${leaseNames}::text[], ${modelDigest()}`;
}

async function sendBatch(sql: Sql, history: History, requests: readonly CommitRequest[]): Promise<CommitOutcome[]> {
  const rows = await history.checking(sql<(CommitOutcome & { era: string })[]>`
    select * from oakum.commit_onto(${history.sqlArguments}, ${batchArguments(sql, requests)})`);
  // After one row for each request comes one that describes the head.
  const head = rows.at(-1);
  if (head) history.advance({ era: head.era, revision: head.committed });
  return rows.slice(0, -1);
}

function revisionOrThrow(outcome: CommitOutcome | undefined): number {
  const { committed, code, message = "" } = outcome ?? {};
  if (code === null) return Number(committed);
  if (code === CONFLICT) throw new ConflictError(message);
  if (code === LEASE_LOST) throw new LeaseLostError(message);
  throw Object.assign(new Error(message), { code });
}

/**
 * Commits inside the caller's own SQL transaction. It reads the stored bodies first, which is slower, but is safe
 * whichever release wrote them last.
 */
export async function commitComparing(sql: TransactionSql, transaction: Transaction): Promise<number> {
  const request = await toComparedRequest(sql, transaction);
  const [outcome] = await sql<CommitOutcome[]>`select * from oakum.commit_all(${batchArguments(sql, [request])})`;
  return revisionOrThrow(outcome);
}

/**
 * Returns a function that commits a transaction and resolves to its revision. Commits are serial in any case, so those
 * that come at the same time share one round trip, one lock and one flush.
 */
export function groupCommitter(sql: Sql, history: History): (transaction: Transaction) => Promise<number> {
  const batcher = new Batcher<CommitRequest, CommitOutcome>({
    send: (requests) => sendBatch(sql, history, requests),
    weigh: ({ json }) => Math.max(1 / BATCH_TRANSACTIONS, json.length / BATCH_BYTES),
  });
  return (transaction) =>
    inChildSpan("store commit", { "oakum.writes": transaction.writes.length }, async () => {
      let outcome = await batcher.add(toRequest(transaction, { writes: transaction.writes.map(encodeWrite) }));
      if (outcome.code === WRITTEN_BY_OTHER_RELEASE) {
        outcome = await batcher.add(await toComparedRequest(sql, transaction));
      }
      return revisionOrThrow(outcome);
    });
}
