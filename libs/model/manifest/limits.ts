// The limits on what one apply or one plan may hold, and the messages that report them.
import { MIB } from "../../api/units.js";

export const MAX_APPLY_BYTES = 16 * MIB;
export const MAX_APPLY_RESOURCES = 20_000;
export const MAX_RESOURCE_BYTES = MIB;

export const APPLY_TOO_LARGE = "one apply is limited to 16 MiB; split it into several";
export const TOO_MANY_RESOURCES = "one apply is limited to 20,000 resources; split it into several";
export const RESOURCE_TOO_LARGE = "one resource is limited to 1 MiB; split it into several";

/**
 * How deeply a resource's protobuf messages may nest. Decoders stop at 100, and the calls that carry a resource add
 * some levels.
 */
export const MAX_MESSAGE_DEPTH = 90;

export const MAX_CLUSTER_MACHINES = 1_000;
export const MAX_CLUSTER_GROUPS = 100;
/** The machines that one apply may add, in all its clusters. */
export const MAX_NEW_MACHINES = 10_000;
/** The machines of all the clusters whose steps one plan works out. */
export const MAX_PLAN_MACHINES = 5_000;
export const MAX_PLAN_HOST_STEPS = 150_000;

/** The most steps for checking one class, or for laying one cluster over its class. See libs/model/cluster/cost.ts. */
export const MAX_COST_STEPS = 1_000_000;

/** Formats a whole number with a comma between each three digits. */
export const withCommas = (amount: number): string => String(amount).replace(/\B(?=(\d{3})+$)/g, ",");

export const TOO_COSTLY =
  `schemas, patches and expressions are limited to a cost of ${withCommas(MAX_COST_STEPS)} steps; ` +
  "use smaller variables, fewer patches, or no loop within a loop";
export const TOO_MANY_HOST_STEPS = `one plan is limited to ${withCommas(MAX_PLAN_HOST_STEPS)} steps on hosts; plan fewer clusters or profiles at once`;
