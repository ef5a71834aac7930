// Tells when waiting is of no use, because a host has failed on what was applied.
import { conditionOf, READY } from "../../libs/api/conditions.js";
import type { Host } from "../../libs/api/index.js";
import { type Entry, isKind, kinds, type Whole } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { ENDED, stopper } from "../../libs/base/waiting.js";
import { qualified } from "../output/changes.js";

/** A failure that was there before the wait may be what this apply corrects, which takes a moment to arrive. */
const EARLIER_FAILURE_MS = 15_000;
/** Longer than an agent waits between two tries of a step, so that a passing fault ends no wait. */
const RETRIED_FAILURE_MS = 90_000;

export type FailingHost = Readonly<{
  /** It changes with the state that the host fails on. */
  key: string;
  /** The host will not get there by trying again. */
  isFinal: boolean;
  /** It has seen what was applied, and keeps something that is awaited from being ready. */
  counts: boolean;
  message: string;
}>;

function describe(host: Whole<Host>): string {
  const { failedChange } = host.status;
  const name = qualified(host.metadata);
  if (failedChange === undefined) return `Host ${name} cannot take the change: ${conditionOf(host, READY)?.message}`;
  const outcome = failedChange.wentBack ? "has gone back to its earlier files and services" : "keeps trying";
  return [
    `the change failed on Host ${name}: ${failedChange.cause}`,
    `That host ${outcome}, and the change goes no further. Correct the profile, or take the change back.`,
  ].join("\n");
}

/** `pending` is what is still awaited, and `applied` has generations by `KIND/NAME`. */
export function failingHosts(
  all: readonly Entry[],
  pending: readonly Entry[],
  applied: ReadonlyMap<string, number>,
): FailingHost[] {
  const awaited = new Set(pending.map(({ kind, resource }) => `${kind.name}/${resource.metadata.name}`));
  const hasSeen = (kind: string, generations: Record<string, number>): boolean =>
    Object.entries(generations).every(([name, generation]) => generation >= (applied.get(`${kind}/${name}`) ?? 0));

  return all.flatMap((entry) => {
    if (!isKind(entry, kinds.host) || conditionOf(entry.resource, READY)?.reason !== "Failing") return [];
    const { metadata, status } = entry.resource;
    const isCurrent = hasSeen(kinds.hostProfile.name, status.profiles) && hasSeen(kinds.secret.name, status.secrets);
    const isFinal = status.failedChange !== undefined || status.problems.some(({ needsCorrection }) => needsCorrection);
    const inProfile = Object.keys(status.profiles).some((name) => awaited.has(`${kinds.hostProfile.name}/${name}`));
    const inCluster = awaited.has(`${kinds.cluster.name}/${metadata.labels[CLUSTER_LABEL]}`);
    // A cluster may be replacing a machine that fails, and a step that waits for a permit may be what mends one.
    const counts = isCurrent && (isFinal ? inProfile || inCluster : inProfile && !status.wantsPermit);
    return { key: `${metadata.uid} ${status.stateId} ${isFinal}`, isFinal, counts, message: describe(entry.resource) };
  });
}

/** Aborts its signal, with a verdict, once a host has been failing for long enough. */
export class FailureWatch {
  verdict: string | undefined;
  readonly #stopper = stopper();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  #failing: readonly FailingHost[] = [];
  /** The keys of the failures that have been there since the wait began. */
  #earlier: string[] | undefined;

  constructor(parent: AbortSignal) {
    if (parent.aborted) this.close();
    parent.addEventListener("abort", () => this.close(), { once: true });
  }

  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  note(all: readonly FailingHost[]): void {
    const present = new Set(all.map(({ key }) => key));
    const earlier = (this.#earlier ?? [...present]).filter((key) => present.has(key));
    const failing = all.filter(({ counts }) => counts);
    this.#earlier = earlier;
    this.#failing = failing;
    const keys = new Set(failing.map(({ key }) => key));
    for (const [key, timer] of this.#timers) {
      if (keys.has(key)) continue;
      clearTimeout(timer);
      this.#timers.delete(key);
    }
    for (const { key, isFinal } of failing.filter(({ key }) => !this.#timers.has(key))) {
      const giveUp = (): void => {
        this.verdict = this.#failing.find((host) => host.key === key)?.message;
        this.close();
      };
      const finalMs = earlier.includes(key) ? EARLIER_FAILURE_MS : 0;
      this.#timers.set(key, setTimeout(giveUp, isFinal ? finalMs : RETRIED_FAILURE_MS));
    }
  }

  close(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#stopper.abort(ENDED);
  }
}
