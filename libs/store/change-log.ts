import type { Sql } from "postgres";
import type { Entry, Kind } from "../api/kinds.js";
import type { Labels } from "../api/labels.js";
import { groupBy } from "../base/order.js";
import { sleep, Wakeup } from "../base/waiting.js";
import type { Connections } from "./connections.js";
import type { History } from "./history.js";
import { decodeEntry, type Row } from "./rows.js";

export type StoredChange = Entry & Readonly<{ removed: boolean; previousLabels: Labels | undefined }>;
/** One transaction, which watches share and must not modify. An empty one says that nothing matched up to `revision`. */
export type Batch = Readonly<{ revision: number; changes: StoredChange[]; trace?: string }>;
export type WatchQuery = Readonly<{ kinds: readonly Kind[]; project?: string; after: number; signal: AbortSignal }>;

/** The changes after a resume point are no longer all there. List again. */
export class CompactedError extends Error {}

/** NOTIFY is only a hint: one that is lost costs this long at most. */
const POLL_MS = 2_000;
/** Behind a pooler there is no NOTIFY, and other processes' commits are seen this much later at most. */
const POOLED_POLL_MS = 100;
const REVISIONS_PER_READ = 200;
const SPANS_KEPT = 4;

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
type Filter = Readonly<{ kinds: string[]; project?: string | undefined }>;

/** One read. `announced` is the newest revision that had been heard of when it began. */
type Span = Readonly<{
  kinds: readonly string[];
  after: number;
  end: number;
  endsAtHead: boolean;
  announced: number;
  transactions: ReadonlyMap<string, ChangeRow[]>;
}>;

function changeOf(row: ChangeRow): StoredChange {
  row.decoded ??= { ...decodeEntry(row), removed: row.removed, previousLabels: row.previous_labels ?? undefined };
  return row.decoded;
}

export class ChangeLog {
  /** Changes when the database is replaced, so that an old resume point cannot be mistaken for a current one. */
  readonly epoch: string;
  readonly #sql: Sql;
  readonly #bulkSql: Sql;
  readonly #history: History;
  readonly #wakeup = new Wakeup();
  readonly #reading = new Map<number, Promise<Span>>();
  /** Every kind that a watch has asked for. */
  readonly #watched = new Set<string>();
  #recent: Span[] = [];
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

  announce(revision: number): void {
    if (!(revision > this.#announced)) return;
    this.#announced = revision;
    this.#wakeup.wake();
  }

  /** The newest revision. Watches then read up to it at once. */
  async head(): Promise<number> {
    const [head] = await this.#sql<{ revision: string }[]>`select revision from oakum.head`;
    this.announce(Number(head?.revision));
    return Number(head?.revision);
  }

  close(): void {
    this.#closed = true;
    this.#wakeup.wake();
  }

  /** Every transaction after a revision, whole and in commit order. It reads only as fast as its consumer. */
  async *watch({ kinds, project, after, signal }: WatchQuery): AsyncGenerator<Batch> {
    const filter = { kinds: kinds.map((kind) => kind.name), project };
    const isWanted = (row: ChangeRow): boolean =>
      filter.kinds.includes(row.kind) && (project === undefined || row.project === project || row.project === "");
    for (const name of filter.kinds) this.#watched.add(name);
    const covers = (span: Span): boolean => filter.kinds.every((name) => span.kinds.includes(name));
    let cursor = after;
    let isAtHead = false;
    while (!signal.aborted && !this.#closed) {
      const shared: Span | false = isAtHead && (await this.#readShared(cursor));
      const span: Span = shared && covers(shared) ? shared : await this.#read(cursor, filter);
      for (const rows of span.transactions.values()) {
        const revision = Number(rows[0]?.revision);
        const changes = revision > cursor ? rows.filter(isWanted).map(changeOf) : [];
        if (changes.length === 0) continue;
        cursor = revision;
        yield { revision, changes, ...(rows[0]?.trace && { trace: rows[0].trace }) };
      }
      if (cursor < span.end) yield { revision: span.end, changes: [] };
      cursor = span.end;
      isAtHead = span.endsAtHead;
      if (isAtHead && span.announced === this.#announced && !this.#closed) await this.#wakeup.wait(POLL_MS, signal);
    }
  }

  /** Watches that keep up share their reads, so that a commit costs a process one query however many it has. */
  async #readShared(after: number): Promise<Span> {
    const known = this.#recent.find((span) => span.after <= after && after < span.end) ?? this.#reading.get(after);
    if (known) return known;
    const reading = this.#read(after, { kinds: [...this.#watched] }).finally(() => this.#reading.delete(after));
    this.#reading.set(after, reading);
    const span = await reading;
    // An empty one means that the writing has paused, and lets the others go.
    this.#recent = span.end > after ? [span, ...this.#recent.slice(0, SPANS_KEPT - 1)] : [];
    return span;
  }

  async #read(after: number, { kinds, project }: Filter): Promise<Span> {
    const sql = this.#sql;
    const announced = this.#announced;
    // One statement, so the head, the compaction mark and the changes come from one snapshot.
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
