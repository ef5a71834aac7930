import { deepEqual } from "fast-equals";
import { fails, HELD, type Verdict, withClusterConditions } from "../../../libs/api/conditions.js";
import { MEMBER_FINALIZER } from "../../../libs/api/kinds.js";
import { isFailure, knownReason } from "../../../libs/api/reasons.js";
import { inPlacePartOf } from "../../../libs/machines/in-place.js";
import { carryOutTask } from "../nodes/tasks.js";
import type { Progress, Work } from "../provisioners/provisioner.js";
import { provisioners } from "../provisioners/registry.js";
import { isWithdrawn } from "./ingresses.js";

/** Takes one machine's next step in joining, upgrading or leaving. Returns whether it has more to take. */
export function planMember(work: Work): boolean {
  const { pass, group, member } = work;
  const { machine, claim, name } = member;
  const provisioner = provisioners.get(pass.blueprint.pattern.provisioner);
  if (!machine.metadata.finalizers.includes(MEMBER_FINALIZER)) return false;

  const earlierWaits = pass.waits.length;
  let progress: Progress = { done: true };
  let verdict: Verdict | undefined;
  // Only a claim that is stored is acted on.
  if (claim?.version === "") {
    verdict = fails("Leaving", claim.cause);
    progress = isWithdrawn(pass, member) ? provisioner.leave(work) : { done: false };
    if (progress.done) {
      pass.destroy.push(machine);
      pass.steps.push({ action: "delete", machine: name, group: group.name, detail: claim.cause });
      return true;
    }
  } else if (claim && pass.claims[name] === claim) {
    const isResting = claim.drained && member.held && claim.task !== "";
    verdict = fails(claim.task === "" ? "Upgrading" : isResting ? HELD : "Maintenance", claim.cause);
    if (!isResting && !isWithdrawn(pass, member)) progress = { done: false };
    else progress = claim.task === "" ? provisioner.upgrade(work, claim.version) : carryOutTask(work, claim.task);
    if (progress.done) delete pass.claims[name];
  } else if (!member.leaving) {
    progress = provisioner.join(work);
    if (!progress.done && member.node) verdict = fails("Joining", "it is joining the cluster");
  }

  verdict ??= provisioner.membership(work);
  const failing = pass.waits
    .slice(earlierWaits)
    .find(({ subject, reason }) => subject === member.reference && isFailure(reason));
  const failure = failing && fails(knownReason(failing.reason), failing.message);
  const { labels, annotations } = group.wanted ? group.settings : machine.metadata;
  const template = group.wanted && !member.leaving && !group.isOutdated(member) && group.record?.spec.template;
  const next = {
    metadata: { ...machine.metadata, labels, annotations },
    spec: {
      ...machine.spec,
      ...(template && inPlacePartOf(template)),
      ...progress.settings,
      versions: progress.versions ?? machine.spec.versions,
    },
    status: {
      ...machine.status,
      version: member.node?.version ?? machine.status.version,
      conditions: withClusterConditions(machine.status.conditions, { member: verdict, failure }, new Date(pass.nowMs)),
    },
  };
  if (!deepEqual(next, machine)) pass.update.push(next);
  return !progress.done;
}
