import type { PendingQuery, Row, Sql, TransactionSql } from "postgres";
import { codeOf } from "../base/errors.js";
import { stopper } from "../base/waiting.js";

/** A point in a database's history. `migrations/006-history.ts` explains eras. */
export type Mark = Readonly<{ era: number; revision: number }>;

/** Why a process cannot go on. `witnessed` is set if the proof came from outside, and not from what it has read itself. */
export type Loss = Readonly<{ witnessed?: Mark }>;

/** Far more revisions than can have been lost, so that no number is given to two different commits. */
const REVISION_GAP = 1_000_000;

/**
 * How far this process has seen the database's history. Every read and commit makes sure that the database still has
 * all of that. So after a failover that lost commits, or a return to an old copy, nothing is read or written.
 */
export class History {
  readonly #sql: Sql;
  #seen: Mark = { era: 0, revision: 0 };
  #restoredEra = 0;
  #losing = stopper();
  #loss: Loss | undefined;

  private constructor(sql: Sql) {
    this.#sql = sql;
  }

  static async open(sql: Sql): Promise<History> {
    const history = new History(sql);
    await history.startAfresh();
    return history;
  }

  get seen(): Mark {
    return this.#seen;
  }

  /** Aborts when the database is found to have gone back in time. `startAfresh` replaces it. */
  get lost(): AbortSignal {
    return this.#losing.signal;
  }

  get loss(): Loss | undefined {
    return this.#loss;
  }

  /** The first three arguments of `oakum.require_history` and `oakum.commit_onto`. */
  get sqlArguments(): PendingQuery<Row[]> {
    const { era, revision } = this.#seen;
    return this.#sql`${era}::bigint, ${revision}::bigint, ${this.#restoredEra}::bigint`;
  }

  /** A condition for a `where` clause, which is true or else fails the query. Run that query through `checking`. */
  get isIntact(): PendingQuery<Row[]> {
    return this.#sql`oakum.require_history(${this.sqlArguments})`;
  }

  /** Runs a query that has the check in it, and takes note if that fails. */
  async checking<T>(query: PromiseLike<T>): Promise<T> {
    const losing = this.#losing;
    try {
      return await query;
    } catch (error) {
      // A query from before a fresh start says nothing about the history after it.
      if (codeOf(error) === "OK005" && losing === this.#losing) this.#lose({});
      throw error;
    }
  }

  /** Takes the head's era and revision from a query that has passed the check. */
  advance(head: Readonly<{ era: string; revision: string }>): void {
    const era = Number(head.era);
    const revision = Number(head.revision);
    if (isLater({ era, revision }, this.#seen)) this.#seen = { era, revision };
  }

  /** Checks what someone else has seen, such as an agent. If the database lacks it, that counts as a loss here too. */
  async hear(witnessed: Mark): Promise<boolean> {
    if (witnessed.era === this.#seen.era && !isLater(witnessed, this.#seen)) return true;
    if (await hasHistory(this.#sql, witnessed)) return true;
    this.#lose({ witnessed });
    return false;
  }

  /** Takes the database as it is now. Whatever was read before must have been thrown away. */
  async startAfresh(): Promise<void> {
    const [head] = await this.#sql<{ era: string; revision: string; restored_era: string }[]>`
      select era, revision, restored_era from oakum.head`;
    this.#seen = { era: Number(head?.era), revision: Number(head?.revision) };
    this.#restoredEra = Number(head?.restored_era);
    this.#loss = undefined;
    this.#losing = stopper();
  }

  #lose(loss: Loss): void {
    this.#loss ??= loss;
    this.#losing.abort();
  }
}

function isLater(mark: Mark, other: Mark): boolean {
  return mark.era === other.era ? mark.revision > other.revision : mark.era > other.era;
}

export async function hasHistory(sql: Sql | TransactionSql, { era, revision }: Mark): Promise<boolean> {
  const [row] = await sql<{ has: boolean }[]>`select oakum.has_history(${era}::bigint, ${revision}::bigint) as has`;
  return row?.has === true;
}

/** The time of the last commit that the database shares with a history that it has lost. */
export async function lastSharedCommitAt(transaction: TransactionSql, lost: Mark): Promise<Date> {
  // An era that is older than all of them leaves only the time at which it began.
  const [row] = await transaction<{ changed_at: Date }[]>`
    select changed_at
    from (select era, changed_at from oakum.past_eras union all select era, changed_at from oakum.head) eras
    where era <= ${lost.era}::bigint order by era desc limit 1`;
  return row?.changed_at ?? new Date(lost.era);
}

/**
 * Declares the database's present state to be the truth. Earlier marks no longer count, every process has to start
 * afresh, every watch has to list again, and every lease ends.
 */
export async function beginNewHistory(
  transaction: TransactionSql,
  lost: Mark = { era: 0, revision: 0 },
): Promise<void> {
  // With no server on record, the trigger begins an era.
  await transaction`
    update oakum.head set server = '', era = greatest(era, ${lost.era}::bigint),
      revision = greatest(revision, ${lost.revision}::bigint) + ${REVISION_GAP}::bigint`;
  await transaction`update oakum.head set restored_era = era, compacted = revision`;
  await transaction`
    update oakum.leases set term = term + ${REVISION_GAP}::bigint, expires_at = clock_timestamp()`;
}
