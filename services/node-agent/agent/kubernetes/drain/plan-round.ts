// Decides what one round of a drain does with each pod on the node.
import { DrainBehavior, DrainRule } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import type { DrainRecord } from "./cordon.js";
import { belongsToNode, hasCompleted, hasNoOwner, isEnding, type Pod, toleratesCordon } from "./pods.js";

export type RoundFacts = Readonly<{
  pods: readonly Pod[];
  record: DrainRecord;
  rules: readonly DrainRule[];
  /** No kubelet is there to confirm that a pod has ended or completed. */
  isUnreachable: boolean;
  isForced: boolean;
  /** The drain's time is up, so no pod may be put off any longer. */
  isOverdue: boolean;
}>;

export type Round = Readonly<{
  evict: Pod[];
  /** They have been evicted or deleted, and are still there. */
  ending: Pod[];
  /** A rule lets them run until they have completed. */
  completing: Pod[];
  /** An eviction would lose them for good, and no rule allows that. */
  irreplaceable: Pod[];
  /** They wait for pods of a lower order. */
  later: Pod[];
  /** The drain does not wait for these. */
  staying: Pod[];
}>;

const DEFAULT_RULE = DrainRule.create();

function matches({ selector, namespaces }: DrainRule, { metadata: { namespace, labels = {} } }: Pod): boolean {
  if (namespaces.length > 0 && !namespaces.includes(namespace)) return false;
  return Object.entries(selector?.matchLabels ?? {}).every(([key, value]) => entryOf(labels, key) === value);
}

/**
 * A pod that arrives after the cordon is not waited for, as its successor would arrive too. The exception is one that
 * the scheduler had already placed here, and bound only later: it is older than the cordon, and does not tolerate it.
 */
function wasThereAtCordon(pod: Pod, { podUids, cordonedAtMs }: DrainRecord): boolean {
  if (podUids.includes(pod.metadata.uid)) return true;
  return Date.parse(pod.metadata.creationTimestamp) <= cordonedAtMs && !toleratesCordon(pod);
}

export function planRound({ pods, record, rules, isUnreachable, isForced, isOverdue }: RoundFacts): Round {
  const round: Round = { evict: [], ending: [], completing: [], irreplaceable: [], later: [], staying: [] };
  const awaited: Readonly<{ pod: Pod; rule: DrainRule }>[] = [];
  for (const pod of pods) {
    const rule = rules.find((each) => matches(each, pod)) ?? DEFAULT_RULE;
    const stays = belongsToNode(pod) || rule.behavior === DrainBehavior.SKIP || !wasThereAtCordon(pod, record);
    const isDone = isUnreachable && isEnding(pod);
    const hasRunItsCourse = rule.behavior === DrainBehavior.WAIT_COMPLETED && hasCompleted(pod);
    if (stays) round.staying.push(pod);
    else if (!isDone && !hasRunItsCourse) awaited.push({ pod, rule });
  }

  const currentOrder = Math.min(...awaited.map(({ rule }) => rule.order));
  const mayComplete = !isUnreachable && !isForced && !isOverdue;
  for (const { pod, rule } of awaited) {
    if (isEnding(pod)) round.ending.push(pod);
    else if (rule.order > currentOrder && !isOverdue) round.later.push(pod);
    else if (rule.behavior === DrainBehavior.WAIT_COMPLETED && mayComplete) round.completing.push(pod);
    else if (rule === DEFAULT_RULE && hasNoOwner(pod) && !hasCompleted(pod) && mayComplete)
      round.irreplaceable.push(pod);
    else round.evict.push(pod);
  }
  return round;
}
