import type { Permit } from "../../api/index.js";

/** What a host's steps wait for: room within its limits, its turn in a wave, or both. */
export type Needs = "room" | "wave" | "both";

/** A host, as far as permits go. `limits` names each limit that it counts against. */
export type Member = Readonly<{
  name: string;
  limits: readonly string[];
  stateId: string;
  wantsPermit: boolean;
  /** Defaults to room. */
  needs?: Needs;
  /** Names the hosts that are so alike that what works on one is likely to work on the others. */
  cohort?: string;
  largestWave?: number;
  /** What its permit is to say besides. */
  terms?: Partial<Pick<Permit, "minReady" | "wasFailing">>;
  spentPermit: string;
  spentWithoutProof?: boolean | undefined;
  held: boolean;
  /** Topology has taken it out of service, so it needs no more room. */
  claimed?: boolean;
  availability: "up" | "down" | "unknown";
  /** Why it has not reached its state. */
  failure: string | undefined;
  /** What ends a stop at this host, if it is not the usual. */
  remedy?: string;
  hasFailedChange?: boolean;
  /** It has no permit, but its `failure` stops the change from reaching more of its cohort. */
  warnsCohort?: boolean;
}>;
