import type { HostProblem, HostProfileSpec } from "../../../libs/api/index.js";

/** What a host should be. */
export type Goal = Readonly<{ state: HostProfileSpec; clusterAddresses: readonly string[] }>;

export type Step = Readonly<{
  action: string;
  target: string;
  detail: string;
  /** Makes no decisions. There is no rollback: the next observation sees how far it got. */
  apply(): Promise<void>;
}>;

/** `blocked` holds what differs but has no step that could mend it. */
export type DriverPlan = Readonly<{ steps: Step[]; blocked: Omit<HostProblem, "area">[] }>;

/** Looks after one area of a host. The agent, and every plan, go through the same drivers. */
export interface Driver {
  readonly area: string;
  /** Observes the host afresh and compares. It only reads. */
  plan(goal: Goal): Promise<DriverPlan>;
}

/** Lets several steps share one action, which runs when the first of them is applied. */
export function shared<T>(action: () => Promise<T>): () => Promise<T> {
  let started: Promise<T> | undefined;
  return () => {
    started ??= action();
    return started;
  };
}
