import type { Finished } from "../../libs/base/programs.js";
import type { Oakum } from "../support/oakum.js";

export type Span = Readonly<{ traceId: string; name: string; service: string }>;

/** What docker-compose.yml describes, on an engine or as plain processes. Names are those of its services. */
export interface Stack {
  /** The admin, with the client files in its `dataDir` once the stack is up. */
  readonly oakum: Oakum;
  /** Why the hosts cannot run here, if they cannot. */
  readonly hostObstacle: string | undefined;
  /** How long a test waits for something to happen in the stack. */
  readonly patienceMs: number;

  /** Starts whatever does not run, and resolves once all is healthy. */
  up(): Promise<void>;
  /** Stops everything, and keeps only the volumes. */
  down(): Promise<void>;
  /** Stops everything, and deletes the volumes too. */
  remove(): Promise<void>;

  /** Starts a service, and resolves once it is healthy. */
  start(name: string): Promise<void>;
  /** Stops a service, and resolves to its exit code. */
  stop(name: string): Promise<number>;
  kill(name: string): Promise<void>;
  restart(name: string): Promise<void>;

  addressOf(service: string): string;
  /** Runs a command in a host as root. It resolves whatever the exit code is. */
  inHost(host: string, argv: readonly string[]): Promise<Finished>;

  /** The variables with which a command on this machine sends its spans to the stack. */
  tracing(): Record<string, string>;
  /** Resolves to the spans that have arrived so far. */
  spans(): Promise<Span[]>;
}

export const DEFAULT_PATIENCE_MS = 120_000;
