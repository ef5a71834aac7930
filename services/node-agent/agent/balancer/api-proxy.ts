import type { NodeBalancer } from "../../../../libs/api/index.js";

/** A node's balancer, with the members that get new connections. The others are tried only if all of those fail. */
export type ApiBalancing = NodeBalancer & Readonly<{ preferred: readonly string[] }>;

/** The program through which a node reaches its cluster's API servers. */
export interface ApiProxy {
  /** Resolves to whether an API server is ready. */
  probe(member: string, port: number): Promise<boolean>;
  /**
   * Makes the program run with these settings. It is cheap if nothing differs. With `closeOlder`, a change also ends
   * the connections from before it.
   */
  load(wanted: ApiBalancing, closeOlder: boolean): Promise<void>;
  remove(): Promise<void>;
}
