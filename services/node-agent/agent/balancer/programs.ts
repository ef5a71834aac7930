import type { BalancerAssignment } from "../../../../libs/api/index.js";
import type { Balancing } from "./configs.js";

/** The programs that serve a host's ingresses. */
export interface BalancerPrograms {
  /** Whether the host has any files of an ingress. */
  isSetUp(): boolean;
  /** Resolves to whether the member passes the ingress's health check. */
  probe(ingress: BalancerAssignment, member: string): Promise<boolean>;
  /** Makes the programs serve exactly these ingresses. It is cheap if they already do. */
  load(ingresses: readonly Balancing[]): Promise<void>;
  /** Returns a function that says whether a connection from before the last load is still open. */
  olderConnections(): () => boolean;
  /** Whether this host has the ingress's address now. */
  holds(ingress: Balancing): boolean;
}

export const simulatedBalancer: BalancerPrograms = {
  isSetUp: () => false,
  probe: async () => true,
  load: async () => {},
  olderConnections: () => () => false,
  holds: ({ active, first }) => active && first,
};
