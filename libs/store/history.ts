import type { PendingQuery, Row, Sql, TransactionSql } from "postgres";
import { codeOf } from "../base/errors.js";
import { stopper } from "../base/waiting.js";

/** A point in a database's history. `migrations/006-history.ts` explains eras. */
export type Mark = Readonly<{ era: number; revision: number }>;

/**
 * The finding that the database has lost commits. `witnessed` is set if the evidence came from outside, such as from an
 * agent, and not from what this process has read itself.
 */
export type Loss = Readonly<{ witnessed?: Mark }>;

/** A new history skips far more revisions than can have been lost, so that no number names two different commits. */
const REVISION_GAP = 1_000_000;
/** The code with which `oakum.require_history` fails. */
const HISTORY_LOST = "OK005";

/**
 * How far this process has seen the database's history. Every read and commit makes sure that the database still has
 * all of that. So after a failover that lost commits, or a return to an old copy, nothing is read or written.
 */
export class History {
  readonly #sql: Sql;
  #seen: Mark = { era: 0, revision: 0 };
  #restoredEra = 0;
  #lossController = stopper();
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
    return this.#lossController.signal;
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

  /** Awaits a query that contains the check of the history. If that check fails, the loss is recorded. */
  async checking<T>(query: PromiseLike<T>): Promise<T> {
    const lossController = this.#lossController;
    try {
      return await query;
    } catch (error) {
      // A query from before a fresh start says nothing about the history after it.
      if (codeOf(error) === HISTORY_LOST && lossController === this.#lossController) this.#recordLoss({});
      throw error;
    }
  }

  /** Takes the head's era and revision from a query that has passed the check. */
  advance(head: Readonly<{ era: string; revision: string }>): void {
    const era = Number(head.era);
    const revision = Number(head.revision);
    if (isLater({ era, revision }, this.#seen)) this.#seen = { era, revision };
  }

  /**
   * Checks a mark that someone else has seen, such as an agent. If the database lacks it, this process records a loss
   * too, and the result is false.
   */
  async hear(witnessed: Mark): Promise<boolean> {
    if (witnessed.era === this.#seen.era && !isLater(witnessed, this.#seen)) return true;
    if (await hasHistory(this.#sql, witnessed)) return true;
    this.#recordLoss({ witnessed });
    return false;
  }

  /** Accepts the database as it is now. The caller must have thrown away whatever it read before. */
  async startAfresh(): Promise<void> {
    const [head] = await this.#sql<{ era: string; revision: string; restored_era: string }[]>`
      select era, revision, restored_era from oakum.head`;
    this.#seen = { era: Number(head?.era), revision: Number(head?.revision) };
    this.#restoredEra = Number(head?.restored_era);
    this.#loss = undefined;
    this.#lossController = stopper();
  }

  #recordLoss(loss: Loss): void {
    this.#loss ??= loss;
    this.#lossController.abort();
  }
}

function isLater(mark: Mark, other: Mark): boolean {
  return mark.era === other.era ? mark.revision > other.revision : mark.era > other.era;
}

/** Whether the database has every commit up to a mark. */
export async function hasHistory(sql: Sql | TransactionSql, { era, revision }: Mark): Promise<boolean> {
  const [row] = await sql<{ has: boolean }[]>`select oakum.has_history(${era}::bigint, ${revision}::bigint) as has`;
  return row?.has === true;
}

/** Resolves to the time of the last commit that the database shares with a history that it has lost. */
export async function lastSharedCommitAt(transaction: TransactionSql, lost: Mark): Promise<Date> {
  // If the lost era is older than all on record, only the time at which it began is known. Its number is that time.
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
