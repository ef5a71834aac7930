// Decides what one round of a drain does with each pod on the node.
import { DrainBehavior, DrainRule } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import type { Pod } from "../clients/api-objects.js";
import type { DrainRecord } from "./cordon.js";
import { belongsToNode, hasCompleted, hasNoOwner, isEnding, toleratesCordon } from "./pods.js";

export type RoundFacts = Readonly<{
  pods: readonly Pod[];
  record: DrainRecord;
  rules: readonly DrainRule[];
  /** This is true if there is no kubelet to confirm that a pod has ended or completed. */
  isUnreachable: boolean;
  isForced: boolean;
  /** This is true once the drain's time is up, after which no pod is put off. */
  isOverdue: boolean;
}>;

/** The pods on a node, grouped by what this round does with them. */
export type Round = Readonly<{
  evict: Pod[];
  /** Pods that have been evicted or deleted, and are still terminating. */
  ending: Pod[];
  /** Pods that a rule lets run until they have completed. */
  completing: Pod[];
  /** Pods that an eviction would lose for good, where no rule allows that. */
  irreplaceable: Pod[];
  /** Pods that wait until those of a lower order are gone. */
  later: Pod[];
  /** Pods that the drain leaves on the node. */
  staying: Pod[];
}>;

type RuledPod = Readonly<{ pod: Pod; rule: DrainRule }>;

const DEFAULT_RULE = DrainRule.create();

function matches({ selector, namespaces }: DrainRule, { metadata: { namespace, labels = {} } }: Pod): boolean {
  if (namespaces.length > 0 && !namespaces.includes(namespace)) return false;
  return Object.entries(selector?.matchLabels ?? {}).every(([key, value]) => entryOf(labels, key) === value);
}

/**
 * A pod that arrives after the cordon is not waited for, as its replacement would arrive too. The exception is a pod
 * that the scheduler had already placed here and bound only later: it is older than the cordon, and does not tolerate
 * it.
 */
function wasThereAtCordon(pod: Pod, { podUids, cordonedAtMs }: DrainRecord): boolean {
  if (podUids.includes(pod.metadata.uid)) return true;
  return Date.parse(pod.metadata.creationTimestamp) <= cordonedAtMs && !toleratesCordon(pod);
}

function staysOnNode({ pod, rule }: RuledPod, record: DrainRecord): boolean {
  return belongsToNode(pod) || rule.behavior === DrainBehavior.SKIP || !wasThereAtCordon(pod, record);
}

/** Whether the drain can treat a pod as gone, although the API server still lists it. */
function countsAsGone({ pod, rule }: RuledPod, { isUnreachable }: RoundFacts): boolean {
  if (isUnreachable && isEnding(pod)) return true;
  return rule.behavior === DrainBehavior.WAIT_COMPLETED && hasCompleted(pod);
}

function classify({ pod, rule }: RuledPod, currentOrder: number, facts: RoundFacts): keyof Round {
  if (isEnding(pod)) return "ending";
  if (facts.isOverdue) return "evict";
  if (rule.order > currentOrder) return "later";
  if (facts.isUnreachable || facts.isForced) return "evict";
  if (rule.behavior === DrainBehavior.WAIT_COMPLETED) return "completing";
  if (rule === DEFAULT_RULE && hasNoOwner(pod) && !hasCompleted(pod)) return "irreplaceable";
  return "evict";
}

export function planRound(facts: RoundFacts): Round {
  const round: Round = { evict: [], ending: [], completing: [], irreplaceable: [], later: [], staying: [] };
  const awaited: RuledPod[] = [];
  for (const pod of facts.pods) {
    const ruled = { pod, rule: facts.rules.find((rule) => matches(rule, pod)) ?? DEFAULT_RULE };
    if (staysOnNode(ruled, facts.record)) round.staying.push(pod);
    else if (!countsAsGone(ruled, facts)) awaited.push(ruled);
  }

  const currentOrder = Math.min(...awaited.map(({ rule }) => rule.order));
  for (const ruled of awaited) round[classify(ruled, currentOrder, facts)].push(ruled.pod);
  return round;
}
