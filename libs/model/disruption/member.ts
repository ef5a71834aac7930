import type { Permit } from "../../api/index.js";

/** What a host's steps wait for: room within its limits, its turn in a wave, or both. */
export type PermitNeeds = "room" | "wave" | "both";

/** A host, as the planner of permits sees it. */
export type BudgetMember = Readonly<{
  name: string;
  /** The name of each limit that the host counts against. */
  limits: readonly string[];
  /** The id of the state that the host is to reach. */
  stateId: string;
  wantsPermit: boolean;
  /** The default is `room`. */
  needs?: PermitNeeds;
  /** A name shared by hosts that are so alike that what works on one is likely to work on the others. */
  cohort?: string;
  largestWave?: number;
  /** Further fields to put in the host's permit. */
  terms?: Partial<Pick<Permit, "minReady" | "wasFailing">>;
  /** The id of the last permit that the host has finished with. */
  spentPermit: string;
  spentWithoutProof?: boolean | undefined;
  held: boolean;
  /** Whether topology has taken the host out of service, so that it needs no more room. */
  claimed?: boolean;
  /** Whether it is claimed for removal. Nothing waits for such a host to change, so it has no right to go first. */
  leaving?: boolean;
  availability: "up" | "down" | "unknown";
  /** Why the host has not reached its state. */
  failure: string | undefined;
  /** What would let a change go on that has stopped at this host, if it is not the usual remedy. */
  remedy?: string;
  hasFailedChange?: boolean;
  /** Whether the host's `failure` stops the change from reaching more of its cohort, although it has no permit. */
  warnsCohort?: boolean;
}>;
