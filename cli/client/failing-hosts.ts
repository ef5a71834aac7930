// Decides when it is no use waiting any longer, because a host has failed to apply a change.

import { conditionOf, READY } from "../../libs/api/conditions.js";
import type { Host } from "../../libs/api/index.js";
import { type Entry, isKind, type Kind, kinds, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { ENDED, stopper } from "../../libs/base/waiting.js";
import { qualifiedName } from "../output/names.js";

/**
 * A failure from before the wait may be the one that this apply corrects, and the correction takes a moment to arrive.
 */
const EARLIER_FAILURE_GRACE_MS = 15_000;
/** This is longer than an agent waits between two attempts at a step, so a transient fault does not end the wait. */
const RETRIED_FAILURE_GRACE_MS = 90_000;

export type FailingHost = Readonly<{
  /** Identifies the failure. It changes when the host fails on a different state. */
  key: string;
  /** Whether retrying cannot help. */
  isFinal: boolean;
  /** Whether the host has seen what was applied, and keeps an awaited resource from becoming ready. */
  blocksWait: boolean;
  message: string;
}>;

/** The generation at which each resource was applied, by `KIND/NAME`. */
export type AppliedGenerations = ReadonlyMap<string, number>;

function describeFailure(host: Whole<Host>): string {
  const { failedChange } = host.status;
  const name = qualifiedName(host.metadata);
  if (failedChange === undefined) return `Host ${name} cannot take the change: ${conditionOf(host, READY)?.message}`;

  const outcome = failedChange.wentBack ? "has gone back to its earlier files and services" : "keeps trying";
  return [
    `the change failed on Host ${name}: ${failedChange.cause}`,
    `That host ${outcome}, and the change goes no further. Correct the profile, or take the change back.`,
  ].join("\n");
}

function hasSeenApplied({ status }: Whole<Host>, applied: AppliedGenerations): boolean {
  const hasSeen = (kind: Kind, seen: Readonly<Record<string, number>>): boolean =>
    Object.entries(seen).every(([name, generation]) => generation >= (applied.get(`${kind.name}/${name}`) ?? 0));
  return hasSeen(kinds.hostProfile, status.profiles) && hasSeen(kinds.secret, status.secrets);
}

/** `awaited` holds the resources that are not yet ready, as `KIND/NAME`. */
function assessFailure(host: Whole<Host>, awaited: ReadonlySet<string>, applied: AppliedGenerations): FailingHost {
  const { metadata, status } = host;
  const isFinal = status.failedChange !== undefined || status.problems.some(({ needsCorrection }) => needsCorrection);
  const hasAwaitedProfile = Object.keys(status.profiles).some((name) =>
    awaited.has(`${kinds.hostProfile.name}/${name}`),
  );
  const isInAwaitedCluster = awaited.has(`${kinds.cluster.name}/${metadata.labels[CLUSTER_LABEL]}`);

  // A failure that is still being retried blocks less. Its cluster may be replacing the machine, and a step that is
  // waiting for a permit may be the one that repairs it.
  const blocksAwaited = isFinal ? hasAwaitedProfile || isInAwaitedCluster : hasAwaitedProfile && !status.wantsPermit;

  return {
    key: `${metadata.uid} ${status.stateId} ${isFinal}`,
    isFinal,
    blocksWait: blocksAwaited && hasSeenApplied(host, applied),
    message: describeFailure(host),
  };
}

/** Finds the failing hosts among `all`. `pending` holds the resources that are still awaited. */
export function findFailingHosts(
  all: readonly Entry[],
  pending: readonly Entry[],
  applied: AppliedGenerations,
): FailingHost[] {
  const awaited = new Set(pending.map(({ kind, resource }) => `${kind.name}/${resource.metadata.name}`));
  return all
    .filter((entry) => isKind(entry, kinds.host))
    .filter(({ resource }) => conditionOf(resource, READY)?.reason === "Failing")
    .map(({ resource }) => assessFailure(resource, awaited, applied));
}

/** Aborts its signal, and sets `failure`, once a host has blocked the wait for longer than its grace period. */
export class HostFailureMonitor {
  /** The message of the failure that has ended the wait, if one has. */
  failure: string | undefined;
  readonly #stopper = stopper();
  readonly #timersByKey = new Map<string, NodeJS.Timeout>();
  #blocking: readonly FailingHost[] = [];
  /** The keys of the failures that have lasted since the wait began. It is undefined before the first update. */
  #earlierKeys: string[] | undefined;

  constructor(parent: AbortSignal) {
    if (parent.aborted) this.close();
    parent.addEventListener("abort", () => this.close(), { once: true });
  }

  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  /**
   * Takes the hosts that are failing now. It starts a timer for each new failure, and cancels those that have passed.
   */
  update(failingHosts: readonly FailingHost[]): void {
    const presentKeys = new Set(failingHosts.map(({ key }) => key));
    this.#earlierKeys = (this.#earlierKeys ?? [...presentKeys]).filter((key) => presentKeys.has(key));
    this.#blocking = failingHosts.filter(({ blocksWait }) => blocksWait);

    const blockingKeys = new Set(this.#blocking.map(({ key }) => key));
    for (const [key, timer] of this.#timersByKey) {
      if (blockingKeys.has(key)) continue;
      clearTimeout(timer);
      this.#timersByKey.delete(key);
    }

    for (const host of this.#blocking) {
      if (this.#timersByKey.has(host.key)) continue;
      const timer = setTimeout(() => this.#giveUp(host.key), this.#graceMs(host));
      this.#timersByKey.set(host.key, timer);
    }
  }

  close(): void {
    for (const timer of this.#timersByKey.values()) clearTimeout(timer);
    this.#stopper.abort(ENDED);
  }

  #graceMs({ key, isFinal }: FailingHost): number {
    if (!isFinal) return RETRIED_FAILURE_GRACE_MS;
    return this.#earlierKeys?.includes(key) ? EARLIER_FAILURE_GRACE_MS : 0;
  }

  #giveUp(key: string): void {
    this.failure = this.#blocking.find((host) => host.key === key)?.message;
    this.close();
  }
}
