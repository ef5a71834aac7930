import type { Sql } from "postgres";
import type { Entry, Kind } from "../api/kinds.js";
import type { Labels } from "../api/labels.js";
import { groupBy } from "../base/order.js";
import { Wakeup } from "../base/waiting.js";
import { decodeEntry, type Row } from "./rows.js";

export type StoredChange = Entry & Readonly<{ removed: boolean; previousLabels: Labels | undefined }>;
/** One transaction. With no changes, it only says that nothing of interest happened up to `revision`. */
export type Batch = Readonly<{ revision: number; changes: StoredChange[]; trace?: string }>;
export type WatchQuery = Readonly<{ kinds: readonly Kind[]; project?: string; after: number; signal: AbortSignal }>;

/** The changes after a resume point are no longer all there. List again. */
export class CompactedError extends Error {}

/** NOTIFY is only a hint: one that is lost costs this long at most. */
const POLL_MS = 2_000;
const REVISIONS_PER_READ = 200;

type ChangeRow = Row & {
  head: string;
  compacted: string;
  removed: boolean;
  previous_labels: Labels | null;
  trace: string | null;
};

export class ChangeLog {
  /** Changes when the database is replaced, so that an old resume point cannot be mistaken for a current one. */
  readonly epoch: string;
  readonly #sql: Sql;
  readonly #wakeup = new Wakeup();
  #announced = 0;
  #closed = false;

  private constructor(sql: Sql, epoch: string) {
    this.#sql = sql;
    this.epoch = epoch;
  }

  static async open(sql: Sql): Promise<ChangeLog> {
    const [head] = await sql<{ epoch: string }[]>`select epoch from oakum.head`;
    const log = new ChangeLog(sql, head?.epoch ?? "");
    await sql.listen("oakum", (revision) => log.announce(Number(revision)));
    return log;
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
    const sql = this.#sql;
    let cursor = after;
    while (!signal.aborted && !this.#closed) {
      const announced = this.#announced;
      // One statement, so the head, the compaction mark and the changes come from one snapshot.
      const rows = await sql<ChangeRow[]>`
        select head.revision as head, compacted, changes.revision, kind, removed, previous_labels, body, trace
        from oakum.head left join oakum.changes
          on changes.revision > ${cursor} and changes.revision <= ${cursor + REVISIONS_PER_READ}
          and kind = any(${kinds.map((kind) => kind.name)}::text[])
          ${project === undefined ? sql`` : sql`and project in (${project}, '')`}
        order by changes.revision, position`;
      const head = Number(rows[0]?.head);
      if (cursor < Number(rows[0]?.compacted) || cursor > head) {
        throw new CompactedError(`the changes after revision ${cursor} are not available`);
      }
      const end = Math.min(head, cursor + REVISIONS_PER_READ);
      const changed = rows.filter((row) => row.revision !== null);
      for (const [revision, group] of groupBy(changed, (row) => row.revision)) {
        cursor = Number(revision);
        const changes = group.map((row) => ({
          ...decodeEntry(row),
          removed: row.removed,
          previousLabels: row.previous_labels ?? undefined,
        }));
        yield { revision: cursor, changes, ...(group[0]?.trace && { trace: group[0].trace }) };
      }
      if (cursor < end) yield { revision: end, changes: [] };
      cursor = end;
      if (cursor === head && announced === this.#announced && !this.#closed) await this.#wakeup.wait(POLL_MS, signal);
    }
  }

  /** Forgets changes older than this, by the database's clock. Resources are not affected. */
  async compact(olderThanMs: number): Promise<void> {
    const [newest] = await this.#sql<{ revision: string | null }[]>`
      select max(revision) as revision from oakum.changes
      where at < clock_timestamp() - ${olderThanMs}::float8 * interval '1 millisecond'`;
    if (!newest?.revision) return;
    // The mark moves first, so no watcher reads past a hole, and commits do not wait for the delete.
    await this.#sql`update oakum.head set compacted = greatest(compacted, ${newest.revision}::bigint)`;
    await this.#sql`delete from oakum.changes where revision <= ${newest.revision}`;
  }
}
