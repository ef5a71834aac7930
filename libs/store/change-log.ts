import type { Sql } from "postgres";
import type { Entry, Kind } from "../api/kinds.js";
import type { Labels } from "../api/labels.js";
import { groupBy } from "../base/order.js";
import { sleep, Wakeup } from "../base/waiting.js";
import type { Connections } from "./connections.js";
import type { History } from "./history.js";
import { decodeEntry, type Row } from "./rows.js";

export type StoredChange = Entry & Readonly<{ removed: boolean; previousLabels: Labels | undefined }>;
/**
 * The changes of one transaction. Watches share them, and must not modify them. A batch with no changes says that
 * nothing matched up to `revision`.
 */
export type Batch = Readonly<{ revision: number; changes: StoredChange[]; trace?: string }>;
export type WatchQuery = Readonly<{ kinds: readonly Kind[]; project?: string; after: number; signal: AbortSignal }>;

/** Some changes after a resume point have been deleted. The caller must list the resources again. */
export class CompactedError extends Error {}

/** NOTIFY is only a hint. If one is lost, a watch is late by at most this long. */
const POLL_MS = 2_000;
/** Behind a pooler there is no NOTIFY, and other processes' commits are seen this much later at most. */
const POOLED_POLL_MS = 100;
const REVISIONS_PER_READ = 200;
const READS_KEPT = 4;

type ChangeRow = Row & {
  head: string;
  era: string;
  compacted: string;
  removed: boolean;
  previous_labels: Labels | null;
  project: string;
  trace: string | null;
  decoded?: StoredChange;
};
type ChangeFilter = Readonly<{ kinds: string[]; project?: string | undefined }>;

/** The result of one query of the change log. It covers the revisions above `after`, up to and including `end`. */
type LogRead = Readonly<{
  kinds: readonly string[];
  after: number;
  end: number;
  endsAtHead: boolean;
  /** The newest revision that had been announced when the query began. */
  announced: number;
  /** The rows of each transaction, by its revision. */
  transactions: ReadonlyMap<string, ChangeRow[]>;
}>;

/** Decodes a row only once, however many watches share it. */
function changeOf(row: ChangeRow): StoredChange {
  row.decoded ??= { ...decodeEntry(row), removed: row.removed, previousLabels: row.previous_labels ?? undefined };
  return row.decoded;
}

function matches({ kinds, project }: ChangeFilter, row: ChangeRow): boolean {
  return kinds.includes(row.kind) && (project === undefined || row.project === project || row.project === "");
}

/** Yields what a watch that has reached `cursor` gets of a read. The last batch is always at the end of the read. */
function* batchesOf(read: LogRead, filter: ChangeFilter, cursor: number): Generator<Batch> {
  let reached = cursor;
  for (const rows of read.transactions.values()) {
    const revision = Number(rows[0]?.revision);
    if (revision <= reached) continue;
    const changes = rows.filter((row) => matches(filter, row)).map(changeOf);
    if (changes.length === 0) continue;

    reached = revision;
    const trace = rows[0]?.trace;
    yield trace ? { revision, changes, trace } : { revision, changes };
  }
  if (reached < read.end) yield { revision: read.end, changes: [] };
}

/** The log of all committed changes, from which watches are served. */
export class ChangeLog {
  /** Changes when the database is replaced, so that an old resume point cannot be mistaken for a current one. */
  readonly epoch: string;
  readonly #sql: Sql;
  readonly #bulkSql: Sql;
  readonly #history: History;
  readonly #wakeup = new Wakeup();
  /** The shared reads that are in flight, by the revision after which they begin. */
  readonly #reading = new Map<number, Promise<LogRead>>();
  /** Every kind that a watch has asked for. */
  readonly #watched = new Set<string>();
  #recent: LogRead[] = [];
  #announced = 0;
  #closed = false;

  private constructor({ sql, bulkSql }: Connections, history: History, epoch: string) {
    this.#history = history;
    this.#sql = sql;
    this.#bulkSql = bulkSql;
    this.epoch = epoch;
  }

  static async open(connections: Connections, history: History): Promise<ChangeLog> {
    const { sql } = connections;
    const [head] = await sql<{ epoch: string }[]>`select epoch from oakum.head`;
    const log = new ChangeLog(connections, history, head?.epoch ?? "");
    // LISTEN needs a session of its own, which a pooler in transaction mode does not give.
    if (connections.isPooled) void log.#pollHead();
    else await sql.listen("oakum", (revision) => log.announce(Number(revision)));
    return log;
  }

  async #pollHead(): Promise<void> {
    while (!this.#closed) {
      // The watches' own reads report a database that is away.
      await this.head().catch(() => undefined);
      await sleep(POOLED_POLL_MS);
    }
  }

  /** Wakes the watches if this revision is newer than any that was announced before. */
  announce(revision: number): void {
    if (!(revision > this.#announced)) return;
    this.#announced = revision;
    this.#wakeup.wake();
  }

  /** Resolves to the newest revision, and has the watches read up to it at once. */
  async head(): Promise<number> {
    const [head] = await this.#sql<{ revision: string }[]>`select revision from oakum.head`;
    this.announce(Number(head?.revision));
    return Number(head?.revision);
  }

  close(): void {
    this.#closed = true;
    this.#wakeup.wake();
  }

  /** Yields every transaction after a revision, whole and in commit order. It reads only as fast as its consumer. */
  async *watch({ kinds, project, after, signal }: WatchQuery): AsyncGenerator<Batch> {
    const filter = { kinds: kinds.map((kind) => kind.name), project };
    for (const name of filter.kinds) this.#watched.add(name);
    // A shared read may have begun before this watch added its kinds.
    const hasAllKinds = (read: LogRead): boolean => filter.kinds.every((name) => read.kinds.includes(name));

    let cursor = after;
    let isAtHead = false;
    while (!signal.aborted && !this.#closed) {
      let read: LogRead | undefined;
      if (isAtHead) read = await this.#readShared(cursor);
      if (read === undefined || !hasAllKinds(read)) read = await this.#read(cursor, filter);
      for (const batch of batchesOf(read, filter, cursor)) yield batch;

      cursor = read.end;
      isAtHead = read.endsAtHead;
      if (this.#hasNothingAfter(read)) await this.#wakeup.wait(POLL_MS, signal);
    }
  }

  /** Whether a watch may sleep after this read: it reached the head, and nothing has been announced since it began. */
  #hasNothingAfter(read: LogRead): boolean {
    return read.endsAtHead && read.announced === this.#announced && !this.#closed;
  }

  /** Watches that keep up share their reads, so that a commit costs a process one query however many it has. */
  async #readShared(after: number): Promise<LogRead> {
    const known = this.#recent.find((read) => read.after <= after && after < read.end) ?? this.#reading.get(after);
    if (known) return known;
    const reading = this.#read(after, { kinds: [...this.#watched] }).finally(() => this.#reading.delete(after));
    this.#reading.set(after, reading);
    const read = await reading;
    // An empty read means that writing has paused, so the earlier reads are dropped to free their memory.
    this.#recent = read.end > after ? [read, ...this.#recent.slice(0, READS_KEPT - 1)] : [];
    return read;
  }

  async #read(after: number, { kinds, project }: ChangeFilter): Promise<LogRead> {
    const sql = this.#sql;
    const announced = this.#announced;
    // This is one statement, so the head, the compaction mark and the changes come from one snapshot.
    const rows = await this.#history.checking(sql<ChangeRow[]>`
      select head.revision as head, era, compacted, changes.revision, kind, project, removed, previous_labels, body, trace
      from oakum.head left join oakum.changes
        on changes.revision > ${after} and changes.revision <= ${after + REVISIONS_PER_READ}
        and kind = any(${kinds}::text[])
        ${project === undefined ? sql`` : sql`and project in (${project}, '')`}
      where ${this.#history.isIntact}
      order by changes.revision, position`);
    if (rows[0]) this.#history.advance({ era: rows[0].era, revision: rows[0].head });

    const head = Number(rows[0]?.head);
    if (after < Number(rows[0]?.compacted) || after > head)
      throw new CompactedError(`the changes after revision ${after} are not available`);
    const end = Math.min(head, after + REVISIONS_PER_READ);
    // If nothing has changed, the join still yields one row, which holds only the head.
    const changed = rows.filter((row) => row.revision !== null);
    return {
      kinds,
      after,
      end,
      endsAtHead: end === head,
      announced,
      transactions: groupBy(changed, (row) => row.revision),
    };
  }

  /** Forgets changes older than this, by the database's clock. Resources are not affected. */
  async compact(olderThanMs: number): Promise<void> {
    const [newest] = await this.#bulkSql<{ revision: string | null }[]>`
      select max(revision) as revision from oakum.changes
      where at < clock_timestamp() - ${olderThanMs}::float8 * interval '1 millisecond'`;
    if (!newest?.revision) return;
    // The mark moves first, so no watcher reads past a hole, and commits do not wait for the delete.
    await this.#sql`update oakum.head set compacted = greatest(compacted, ${newest.revision}::bigint)`;
    await this.#bulkSql`delete from oakum.changes where revision <= ${newest.revision}`;
  }
}
