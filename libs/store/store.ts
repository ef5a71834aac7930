import type { PendingQuery, Sql, Row as SqlRow } from "postgres";
import type { AnyResource, Entry, Kind } from "../api/kinds.js";
import { storedKinds } from "../api/kinds.js";
import type { Requirement } from "../api/labels.js";
import type { Backoff } from "../base/waiting.js";
import { backoffMs, sleep } from "../base/waiting.js";
import { Batcher } from "./batcher.js";
import { ChangeLog } from "./change-log.js";
import { groupCommitter, type Transaction } from "./commit.js";
import { Connections, type Database } from "./connections.js";
import { History } from "./history.js";
import { migrate } from "./migrate.js";
import { decodeEntry, decodeRow, type Row, useKey } from "./rows.js";
import { ConflictError } from "./writes.js";

export type PageQuery = Readonly<{
  project: string;
  selector?: readonly Requirement[];
  /** If this is given, only resources with these names are listed. */
  names?: readonly string[] | undefined;
  /** The last name of the page before. */
  after?: string;
  limit: number;
}>;

export type Page<T> = Readonly<{ items: T[]; more: boolean; revision: number }>;

type RowKey = Readonly<{ kind: string; project: string; name: string }>;

/** With one more resource of the largest size, a page still fits gRPC's usual 4 MiB. */
const PAGE_BYTES = 2 * 1024 * 1024;
const GETS_PER_READ = 100;
const MAX_CONFLICTS = 30;
const CONFLICT_BACKOFF: Backoff = { firstMs: 2, maxMs: 200 };

/** Returns the SQL condition for the names and the label selector of a query. */
function pageCondition(sql: Sql, { names, selector = [] }: PageQuery): PendingQuery<SqlRow[]> {
  let condition = names ? sql`name = any(${[...names]}::text[])` : sql`true`;
  for (const { key, value, negated } of selector) {
    const hasLabel =
      value === undefined ? sql`labels ? ${key}::text` : sql`labels->>${key}::text is not distinct from ${value}`;
    condition = sql`${condition} and (${hasLabel}) <> ${negated}::boolean`;
  }
  return condition;
}

/** Reads many resources with one query. The results are in the order of the names, with undefined for a missing one. */

async function readRows(sql: Sql, history: History, names: readonly RowKey[]): Promise<(Row | undefined)[]> {
  const column = (part: keyof RowKey): string[] => names.map((name) => name[part]);
  // The limit keeps Postgres's planner to one index look-up for each name.
  const rows = await history.checking(sql<Row[]>`
    select revision, body
    from unnest(${column("kind")}::text[], ${column("project")}::text[], ${column("name")}::text[])
      with ordinality as wanted (kind, project, name, place)
    left join lateral (
      select revision, body from oakum.resources r
      where (r.kind, r.project, r.name) = (wanted.kind, wanted.project, wanted.name) limit 1) found on true
    where ${history.isIntact}
    order by place`);
  return rows.map((row) => (row.revision === null ? undefined : row));
}

/** Versioned resources in Postgres. The tests in store.test.ts are its contract. */
export class Store {
  readonly connections: Connections;
  readonly sql: Sql;
  /** The pool for statements that may take longer than the 15 s that `sql` allows. */
  readonly bulkSql: Sql;
  readonly history: History;
  readonly changes: ChangeLog;
  readonly #commit: (transaction: Transaction) => Promise<number>;
  readonly #gets = new Batcher<RowKey, Row | undefined>({
    send: (names) => readRows(this.sql, this.history, names),
    weigh: () => 1 / GETS_PER_READ,
  });

  private constructor(connections: Connections, history: History, changes: ChangeLog) {
    this.history = history;
    this.connections = connections;
    this.sql = connections.sql;
    this.bulkSql = connections.bulkSql;
    this.changes = changes;
    this.#commit = groupCommitter(this.sql, history);
  }

  /** Connects and migrates. The signal ends the wait for a database that does not answer. */
  static async open(database: Database, signal?: AbortSignal): Promise<Store> {
    const connections = await Connections.open(database);
    const giveUp = (): void => void connections.close(0);
    signal?.addEventListener("abort", giveUp);
    try {
      signal?.throwIfAborted();
      await migrate(connections.bulkSql);
      const history = await History.open(connections.sql);
      return new Store(connections, history, await ChangeLog.open(connections, history));
    } catch (error) {
      await connections.close(0);
      throw signal?.aborted ? signal.reason : error;
    } finally {
      signal?.removeEventListener("abort", giveUp);
    }
  }

  /** Queries that are not done within the timeout fail. */
  async close(timeoutS = 2): Promise<void> {
    this.changes.close();
    await this.connections.close(timeoutS);
  }

  async get<T extends AnyResource>(kind: Kind<T>, project: string, name: string): Promise<T | undefined> {
    // Nothing has such a name, and Postgres would refuse the whole batch for it.
    if (project.includes("\0") || name.includes("\0")) return undefined;
    const row = await this.#gets.add({ kind: kind.name, project, name });
    return row && decodeRow(kind, row);
  }

  /** Resolves to a page of resources in the order of their names, with the revision at which they were read. */
  async page<T extends AnyResource>(kind: Kind<T>, query: PageQuery): Promise<Page<T>> {
    const { sql } = this;
    const matching = pageCondition(sql, query);
    // The join yields one row even for an empty page. Rows past the byte limit come back without a body.
    const rows = await this.history.checking(sql<{ head: string; revision: string | null; body: Buffer | null }[]>`
      select head.revision as head, page.revision, case when bytes_before < ${PAGE_BYTES} then body end as body
      from oakum.head left join (
        select *, sum(octet_length(body)) over (order by name) - octet_length(body) as bytes_before from (
          select name, revision, body from oakum.resources
          where kind = ${kind.name} and project = ${query.project} and name > ${query.after ?? ""} and ${matching}
          order by name limit ${query.limit + 1}) candidates) page on true
      where ${this.history.isIntact}
      order by name`);
    const items = rows
      .slice(0, query.limit)
      .flatMap(({ revision, body }) => (revision && body ? [decodeRow(kind, { revision, body })] : []));
    const candidates = rows.filter((row) => row.revision !== null);
    return { items, more: candidates.length > items.length, revision: Number(rows[0]?.head) };
  }

  /** Resolves to all resources of these kinds, in one project or in all, as they were at one revision. */
  async snapshot(kinds: readonly Kind[], project?: string): Promise<{ entries: Entry[]; revision: number }> {
    const sql = project === undefined ? this.bulkSql : this.sql;
    // This is one statement, so the head and the resources come from one snapshot. The join yields a row for the head
    // even if there are no resources.
    const rows = await this.history.checking(sql<(Row & { head: string; era: string })[]>`
      select head.revision as head, era, kind, resources.revision, body
      from oakum.head left join oakum.resources
        on kind = any(${kinds.map((kind) => kind.name)}::text[])
        ${project === undefined ? sql`` : sql`and project in (${project}, '')`}
      where ${this.history.isIntact}
      order by kind, project, name`);
    if (rows[0]) this.history.advance({ era: rows[0].era, revision: rows[0].head });
    return { entries: rows.filter((row) => row.kind !== null).map(decodeEntry), revision: Number(rows[0]?.head) };
  }

  /** Resolves to all resources of one kind in a project, in the order of their names. */
  async all<T extends AnyResource>(kind: Kind<T>, project: string): Promise<T[]> {
    const rows = await this.history.checking(this.sql<Row[]>`
      select revision, body from oakum.resources
      where kind = ${kind.name} and project = ${project} and ${this.history.isIntact} order by name`);
    return rows.map((row) => decodeRow(kind, row));
  }

  /** Resolves to everything that a resource owns, directly or not, nearest first. */
  async dependents(uid: string): Promise<Entry[]> {
    const rows = await this.sql<Row[]>`
      with recursive family as (
        select uid, 1 as depth from oakum.resources where owner_uid = ${uid}
        union all
        select r.uid, depth + 1 from oakum.resources r join family on r.owner_uid = family.uid)
      select kind, revision, body from family join oakum.resources using (uid)
      where kind = any(${storedKinds.map(({ name }) => name)}::text[]) order by depth, kind, name`;
    return rows.map(decodeEntry);
  }

  /** Resolves to the resources that use this one, and so keep it from being deleted. */
  async users(kind: Kind, { metadata }: AnyResource): Promise<{ kind: string; name: string }[]> {
    const rows = await this.sql<{ kind: string; name: string }[]>`
      select kind, name from oakum.resources
      where uses @> ${[useKey(kind.name, metadata.project, metadata.name)]}::text[] order by kind, name`;
    return [...rows];
  }

  /**
   * Stores the whole transaction under one revision, and resolves to that revision. It stores nothing, and rejects, if
   * something has changed since it was read (ConflictError) or the lease is no longer held (LeaseLostError).
   */
  async commit(transaction: Transaction): Promise<number> {
    const revision = await this.#commit(transaction);
    this.changes.announce(revision);
    return revision;
  }
}

/** Repeats a read-decide-write attempt for as long as it only loses races, up to a bound. */
export async function retryConflicts<T>(attempt: () => Promise<T>): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof ConflictError) || failures === MAX_CONFLICTS) throw error;
      await sleep(backoffMs(CONFLICT_BACKOFF, failures));
    }
  }
}
