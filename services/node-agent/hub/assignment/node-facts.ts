import type { Host, InfrastructureSpec, MachineSpec, ProjectSpec } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";

export type NodeSpec = Pick<MachineSpec, "versions" | "roles">;

/**
 * What a node's derived profiles are made from. For a machine that is only planned, `address` is empty and
 * `infrastructure` may be unset.
 */
export type NodeFacts = NodeSpec &
  Readonly<{
    host: Whole<Host>;
    address: string;
    infrastructure: InfrastructureSpec | undefined;
    project: ProjectSpec | undefined;
  }>;
