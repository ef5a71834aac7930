import type { Sql, TransactionSql } from "postgres";
import { modelDigest } from "../api/descriptors.js";
import { codeOf, messageOf } from "../base/errors.js";
import { describeMessage } from "../manifest/schema.js";
import { currentTrace, inChildSpan } from "../telemetry/spans.js";
import type { Lease } from "./leases.js";
import { encodeEvent, encodeWrite } from "./rows.js";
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
    return { ...encodeWrite(write), ...(body && { body: Buffer.from(body).toString("base64"), mixed: true }) };
  });
}

async function send(sql: Client, { events = [], actor = "", lease }: Transaction, writes: object): Promise<number> {
  const request = JSON.stringify({
    ...writes,
    events: events.map((event) => encodeEvent(event, actor)),
    lease,
    model: modelDigest(),
    trace: currentTrace(),
  });
  try {
    const [row] = await sql<{ revision: string }[]>`select oakum.commit_as(${request}::text::jsonb) as revision`;
    return Number(row?.revision);
  } catch (cause) {
    if (codeOf(cause) === "OK001") throw new ConflictError(messageOf(cause), { cause });
    if (codeOf(cause) === "OK002") throw new LeaseLostError(messageOf(cause), { cause });
    throw cause;
  }
}

/** The slow way, which is safe whichever release wrote the resources last. */
export async function commitComparing(sql: Client, transaction: Transaction): Promise<number> {
  return send(sql, transaction, { writes: await keepingUnknownFields(sql, transaction.writes), compared: true });
}

export function commit(sql: Sql, transaction: Transaction): Promise<number> {
  return inChildSpan("store commit", { "oakum.writes": transaction.writes.length }, () =>
    send(sql, transaction, { writes: transaction.writes.map(encodeWrite) }).catch((error: unknown) => {
      if (codeOf(error) === "OK004") return commitComparing(sql, transaction);
      throw error;
    }),
  );
}
