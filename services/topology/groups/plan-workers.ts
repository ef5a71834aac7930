import { StrategyType } from "../../../libs/api/index.js";
import { groupBy } from "../../../libs/base/order.js";
import { rollingLimits } from "../../../libs/blueprint/amounts.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { findFailed } from "../health/remediation.js";
import { grow, type SetSize, shrink } from "./arithmetic.js";
import { chooseLeaving } from "./delete-order.js";
import type { GroupEditor } from "./group-editor.js";

const isStaying = ({ leaving }: Member): boolean => !leaving;

function sizeOf(members: readonly Member[]): SetSize {
  return {
    wanted: members.filter(isStaying).length,
    existing: members.length,
    available: members.filter(({ available }) => available).length,
  };
}

/** Sorted so that the oldest set comes first. */
function oldSetsOf(outdated: readonly Member[]): Member[][] {
  const bornMs = (members: readonly Member[]): number =>
    Math.min(...members.map(({ createdAt }) => createdAt?.getTime() ?? 0));
  return [...groupBy(outdated, ({ machine, version }) => `${machine.metadata.owner?.uid} ${version}`).values()].sort(
    (a, b) => bornMs(a) - bornMs(b),
  );
}

function upgradeInPlace(group: GroupState, editor: GroupEditor): void {
  const { replicas, members, settings, record } = group;
  const version = record?.spec.version ?? "";
  const behind = members.filter(
    (member) => !member.claim && !member.leaving && !group.isOutdated(member) && member.version !== version,
  );
  let room =
    Math.max(1, rollingLimits(settings.strategy, replicas).cappedUnavailable) - members.filter(({ out }) => out).length;
  for (const member of behind.sort((a, b) => Number(b.out) - Number(a.out))) {
    if (member.out || room > 0)
      room -= Number(editor.claim(member, { version, cause: `upgrading to ${version}` }) && !member.out);
  }
}

/** Repairs, scales, replaces and upgrades one worker group. */
export function planWorkers(pass: Pass, group: GroupState, editor: GroupEditor): void {
  const { members, replicas, settings } = group;
  const { strategy } = settings;
  for (const member of members.filter(({ leaving, claim }) => leaving && claim?.version !== ""))
    editor.remove(member, "it was deleted");
  for (const [member, cause] of findFailed(pass, group)) editor.remediate(member, cause);
  // Before a cluster is initialised no worker serves, so nothing is gained by replacing them in steps.
  if (pass.observed.isKubernetes && pass.observed.initializedAt === undefined) {
    for (const member of members.filter(isStaying).filter(group.isOutdated))
      editor.remove(member, "it is being replaced");
  }
  // The counts below would not show what has just been claimed.
  if (editor.hasClaimed) return;

  const [fresh, oldSets] = [
    members.filter((member) => !group.isOutdated(member)),
    oldSetsOf(members.filter(group.isOutdated)),
  ];
  const rollout = {
    replicas,
    limits: rollingLimits(strategy, replicas),
    newSet: sizeOf(fresh),
    oldSets: oldSets.map(sizeOf),
  };
  // Growing counts the machines that are on their way out, and so waits until their volumes are free.
  const isLimited = oldSets.length > 0 || group.handingOver.length > 0;
  editor.create((isLimited ? grow(rollout) : replicas) - rollout.newSet.wanted);

  let staying = members.filter(isStaying);
  function retire(from: readonly Member[], amount: number, cause: string): void {
    const chosen = new Set(chooseLeaving(from.filter(isStaying), staying, amount, strategy.deletePolicy));
    for (const member of chosen) if (!editor.remove(member, cause)) break;
    staying = staying.filter((member) => !chosen.has(member));
  }
  retire(fresh, rollout.newSet.wanted - replicas, group.wanted ? "the group is shrinking" : "the group is gone");
  if (rollout.newSet.wanted > replicas) return;
  for (const [at, size] of shrink(rollout).entries())
    retire(oldSets[at] ?? [], (rollout.oldSets[at]?.wanted ?? 0) - size, "it is being replaced");
  if (strategy.type === StrategyType.IN_PLACE && !editor.hasClaimed) upgradeInPlace(group, editor);
}
