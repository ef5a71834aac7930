import type { Finished } from "../../libs/base/programs.js";
import type { Oakum } from "../support/oakum.js";

export type Span = Readonly<{ traceId: string; name: string; service: string }>;

/** What docker-compose.yml describes, on an engine or as plain processes. Names are those of its services. */
export interface Stack {
  /** The admin, with the client files in its `dataDir` once the stack is up. */
  readonly oakum: Oakum;
  /** Why the hosts cannot run here, if they cannot. */
  readonly hostObstacle: string | undefined;

  /** Starts whatever does not run, and resolves once all is healthy. */
  up(): Promise<void>;
  /** Stops everything, and keeps only the volumes. */
  down(): Promise<void>;
  /** Leaves nothing behind. */
  remove(): Promise<void>;

  /** Resolves once it is healthy. */
  start(name: string): Promise<void>;
  /** Resolves to its exit code. */
  stop(name: string): Promise<number>;
  kill(name: string): Promise<void>;
  restart(name: string): Promise<void>;

  addressOf(service: string): string;
  /** Runs a command as root. Any exit code resolves. */
  inHost(host: string, argv: readonly string[]): Promise<Finished>;

  /** The variables with which a command on this machine sends its spans to the stack. */
  tracing(): Record<string, string>;
  /** Those that have arrived so far. */
  spans(): Promise<Span[]>;
}
