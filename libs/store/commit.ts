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

export type Transaction = Readonly<{
  writes: readonly Write[];
  events?: readonly NewEvent[];
  /** Who the events name as their cause. */
  actor?: string;
  /** The transaction is refused unless this lease is still held. */
  lease?: Lease;
}>;

type Client = Sql | TransactionSql;
type Request = Readonly<{ json: string; leaseName: string | undefined }>;
type Outcome = Readonly<{ committed: string; code: string | null; message: string }>;

/** Larger batches save little, and leave this process idle while Postgres works on them. */
const BATCH_TRANSACTIONS = 20;
const BATCH_BYTES = 1024 * 1024;

/** If a body changes between this read and the commit, the commit's check of its revision fails. */
async function keepingUnknownFields(sql: Client, writes: readonly Write[]): Promise<object[]> {
  const uids = writes.flatMap(({ op, resource }) => (op === "update" ? resource.metadata.uid : []));
  const rows = await sql<{ uid: string; body: Buffer }[]>`
    select uid, body from oakum.resources where uid = any(${uids}::text[])`;
  const bodies = new Map(rows.map(({ uid, body }) => [uid, body]));
  return writes.map((write) => {
    const { op, kind, resource } = write;
    const old = op === "update" ? bodies.get(resource.metadata.uid) : undefined;
    const body = old && withUnknownFields(describeMessage(kind.typeName), old, kind.encode(resource));
    return { ...encodeWrite(write), ...(body && { body: base64Of(body), mixed: true }) };
  });
}

function encode({ events = [], actor = "", lease }: Transaction, writes: object): Request {
  const rest = { events: events.map((event) => encodeEvent(event, actor)), lease, trace: currentTrace() };
  return { json: JSON.stringify({ ...writes, ...rest }), leaseName: lease?.name };
}

async function encodeComparing(sql: Client, transaction: Transaction): Promise<Request> {
  return encode(transaction, { writes: await keepingUnknownFields(sql, transaction.writes), compared: true });
}

/** The last three arguments of `oakum.commit_all` and `oakum.commit_onto`. */
function batchArguments(sql: Client, requests: readonly Request[]): PendingQuery<Row[]> {
  const leaseNames = [...new Set(requests.flatMap(({ leaseName }) => leaseName ?? []))];
  const lines = requests.map(({ json }) => json).join("\n");
  return sql`${lines}, ${leaseNames}::text[], ${modelDigest()}`;
}

async function send(sql: Sql, history: History, requests: readonly Request[]): Promise<Outcome[]> {
  const rows = await history.checking(sql<(Outcome & { era: string })[]>`
    select * from oakum.commit_onto(${history.sqlArguments}, ${batchArguments(sql, requests)})`);
  const head = rows.at(-1);
  if (head) history.advance({ era: head.era, revision: head.committed });
  return rows.slice(0, -1);
}

function revisionOf(outcome: Outcome | undefined): number {
  const { committed, code, message = "" } = outcome ?? {};
  if (code === null) return Number(committed);
  if (code === "OK001") throw new ConflictError(message);
  if (code === "OK002") throw new LeaseLostError(message);
  throw Object.assign(new Error(message), { code });
}

/** The slow way, which is safe whichever release wrote the resources last. */
export async function commitComparing(sql: TransactionSql, transaction: Transaction): Promise<number> {
  const request = await encodeComparing(sql, transaction);
  const [outcome] = await sql<Outcome[]>`select * from oakum.commit_all(${batchArguments(sql, [request])})`;
  return revisionOf(outcome);
}

/** Commits are serial in any case, so those that come at once share one round trip, one lock and one flush. */
export function groupCommitter(sql: Sql, history: History): (transaction: Transaction) => Promise<number> {
  const batcher = new Batcher<Request, Outcome>({
    send: (requests) => send(sql, history, requests),
    weigh: ({ json }) => Math.max(1 / BATCH_TRANSACTIONS, json.length / BATCH_BYTES),
  });
  return (transaction) =>
    inChildSpan("store commit", { "oakum.writes": transaction.writes.length }, async () => {
      const outcome = await batcher.add(encode(transaction, { writes: transaction.writes.map(encodeWrite) }));
      return revisionOf(
        outcome.code === "OK004" ? await batcher.add(await encodeComparing(sql, transaction)) : outcome,
      );
    });
}
