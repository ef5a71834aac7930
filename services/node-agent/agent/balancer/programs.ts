import type { BalancerAssignment } from "../../../../libs/api/index.js";
import type { Balancing } from "./configs.js";

export interface BalancerPrograms {
  /** Whether anything of an ingress is on the host. */
  isSetUp(): boolean;
  probe(ingress: BalancerAssignment, member: string): Promise<boolean>;
  /** Makes them run with exactly these. Cheap when they do already. */
  load(ingresses: readonly Balancing[]): Promise<void>;
  /** Returns a test of whether a connection from before the last load is still open. */
  olderConnections(): () => boolean;
  holds(ingress: Balancing): boolean;
}

export const simulatedBalancer: BalancerPrograms = {
  isSetUp: () => false,
  probe: async () => true,
  load: async () => {},
  olderConnections: () => () => false,
  holds: ({ active, first }) => active && first,
};
