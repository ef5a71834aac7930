import type { Host, InfrastructureSpec, MachineSpec, ProjectSpec } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";

export type NodeSpec = Pick<MachineSpec, "versions" | "roles">;

/** What a node's own profiles are made from. `address` is empty, and `infrastructure` may be unset, in a plan. */
export type NodeFacts = NodeSpec &
  Readonly<{
    host: Whole<Host>;
    address: string;
    infrastructure: InfrastructureSpec | undefined;
    project: ProjectSpec | undefined;
  }>;
