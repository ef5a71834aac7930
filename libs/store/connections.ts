import { once } from "node:events";
import { connect, type Socket } from "node:net";
import postgres, { type Sql, type TransactionSql } from "postgres";
import { codeOf, messageOf } from "../base/errors.js";

/** A Postgres URL, or the socket of the embedded server. */
export type Database = string | Readonly<{ path: string; user: string; database: string }>;

const CONNECT_TIMEOUT_S = 5;
const QUERY_TIMEOUT_S = 15;
const HEARTBEAT_TIMEOUT_S = 8;
const BULK_QUERY_TIMEOUT_S = 1_800;
/** A query that has timed out is cancelled. If the server does not confirm that in time, the connection is frozen. */
const CANCEL_TIMEOUT_S = 3;
const KEEP_ALIVE_S = 10;
const POOL_SIZE = 8;
const BULK_IDLE_TIMEOUT_S = 5;
const RECONNECT_BACKOFF_S = 0.2;
/** Postgres's code for a write in a read-only transaction. */
const READ_ONLY_TRANSACTION = "25006";

/** The connections of one process to Postgres. When one of them freezes, all are given up and made again. */
export class Connections {
  /** The pool for everything that a caller waits for. A query fails after 15 s. */
  readonly sql: Sql;
  /** The pool for work that grows with the database, such as migrations, backups and large deletions. */
  readonly bulkSql: Sql;
  /**
   * One lasting connection. A pool would pass over frozen connections and open another, which would hide the freeze.
   */
  readonly heartbeatSql: Sql;
  /** Whether a pooler such as PgBouncer is in front of the server, so that no session lasts beyond a transaction. */
  readonly isPooled: boolean;
  readonly #sockets = new Set<Socket>();

  private constructor(database: Database, isPooled: boolean) {
    this.isPooled = isPooled;
    this.sql = this.#pool(database, { query_timeout: QUERY_TIMEOUT_S });
    // Nothing would notice that an idle connection of this pool has frozen, so it keeps none for long.
    this.bulkSql = this.#pool(database, { query_timeout: BULK_QUERY_TIMEOUT_S, idle_timeout: BULK_IDLE_TIMEOUT_S });
    this.heartbeatSql = this.#pool(database, { query_timeout: HEARTBEAT_TIMEOUT_S, max: 1 });
  }

  static async open(database: Database): Promise<Connections> {
    let first: Connections | undefined;
    try {
      // The first connection assumes a pooler, because that works either way.
      first = new Connections(database, true);
      return new Connections(database, await reachesPooler(first.sql));
    } catch (cause) {
      throw new Error(
        `cannot reach Postgres: ${describeConnectFailure(cause)}; check the database URL and the server`,
        { cause },
      );
    } finally {
      await first?.close(0);
    }
  }

  /** Fails the queries that are in flight. The next ones connect anew, and so find a new primary. */
  reconnect(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Refuses new queries, and fails those that are not done in time. */
  async close(timeoutS: number): Promise<void> {
    await Promise.all([this.sql, this.bulkSql, this.heartbeatSql].map((pool) => pool.end({ timeout: timeoutS })));
    this.reconnect();
  }

  #pool(database: Database, limits: Readonly<{ query_timeout: number; idle_timeout?: number; max?: number }>): Sql {
    const options = {
      max: POOL_SIZE,
      ...limits,
      onnotice: false,
      backoff: RECONNECT_BACKOFF_S,
      connect_timeout: CONNECT_TIMEOUT_S,
      cancel_timeout: CANCEL_TIMEOUT_S,
      keep_alive: KEEP_ALIVE_S,
      prepare: !this.isPooled,
      // PgBouncer refuses most other start-up parameters.
      connection: { application_name: "oakum" },
      socket: ({ path }: postgres.ParsedOptions, host: string, port: number) => this.#openSocket(path, host, port),
      onclose: (_: number, error: Error): void => {
        // Whatever froze this connection has most likely frozen the idle ones too, and each would cost another timeout.
        if (isUnansweredCancel(error)) this.reconnect();
      },
    } as const;
    if (typeof database !== "string") return postgres({ ...database, ...options, ssl: false });
    return postgres(database, { ...options, ...defaultsFor(database) });
  }

  async #openSocket(path: string | false | undefined, host: string, port: number): Promise<postgres.SocketLike> {
    const socket = path ? connect({ path }) : connect({ host, port, noDelay: true });
    this.#sockets.add(socket);
    const closed = new AbortController();
    socket.once("close", () => {
      this.#sockets.delete(socket);
      closed.abort();
    });
    // The driver reports the timeout, but cannot close a socket that it has not been given yet.
    const timer = setTimeout(() => socket.destroy(), CONNECT_TIMEOUT_S * 1_000 + 100);
    try {
      await once(socket, "connect", { signal: closed.signal });
      // The driver is written for such a socket, but its type does not allow for the overloads of `end`.
      return socket as postgres.SocketLike;
    } catch (error) {
      if (codeOf(error) !== "ABORT_ERR") throw error;
      throw Object.assign(new Error("the attempt to connect was given up"), { code: "CONNECTION_CLOSED" });
    } finally {
      clearTimeout(timer);
    }
  }
}

type DriverDefaults = { ssl?: "prefer"; target_session_attrs?: "primary" };

/** Returns the options in which oakum differs from the driver's defaults. A choice of TLS by the user is kept. */
function defaultsFor(url: string): DriverDefaults {
  const { host: hosts, ssl } = postgres(url).options;
  const defaults: DriverDefaults = {};
  const choosesTls = Boolean(ssl || process.env.PGSSLMODE) || /[?&]ssl(mode)?=/.test(url);
  if (!choosesTls) defaults.ssl = "prefer";
  // This also overrides `read-write`, for which the driver accepts a standby. A single host is not asked whether it is
  // the primary, because PgBouncer goes on reporting a promoted server as a standby.
  if (hosts.length > 1) defaults.target_session_attrs = "primary";
  return defaults;
}

/** A pooler makes up the process id that it announces, since it has no one server process to name. */
async function reachesPooler(sql: Sql): Promise<boolean> {
  const rows = await sql<{ pid: number }[]>`select pg_backend_pid() as pid`;
  return rows[0]?.pid !== rows.state.pid;
}

function isUnansweredCancel(error: Error): boolean {
  return codeOf(error) === "CANCEL_UNANSWERED" || codeOf(error.cause) === "CANCEL_UNANSWERED";
}

function describeConnectFailure(error: unknown): string {
  // The driver says this when it has passed over a standby and has no host left to try.
  return codeOf(error) === "CONNECTION_DESTROYED" ? "none of its hosts is a primary" : messageOf(error);
}

/** Whether a write reached a standby, as after a failover in which the old primary kept its address. */
export function isReadOnlyError(error: unknown): boolean {
  return codeOf(error) === READ_ONLY_TRANSACTION;
}

/** Has the server end the transaction if its client falls silent, so that a frozen client holds no locks for ever. */
export async function limitIdleTime(transaction: TransactionSql, limitMs: number): Promise<void> {
  await transaction`select set_config('idle_in_transaction_session_timeout', ${String(limitMs)}, true)`;
}
