import { isDeepStrictEqual } from "node:util";
import { fails, MEMBER, type Verdict, withConditions } from "../../libs/api/conditions.js";
import { MEMBER_FINALIZER } from "../../libs/api/kinds.js";
import { isWithdrawn } from "./ingresses.js";
import type { Progress, Work } from "./provisioners/provisioner.js";
import { provisioners } from "./provisioners/registry.js";

/** Takes one machine's next step in joining, upgrading or leaving. Returns whether it has more to take. */
export function planMember(work: Work): boolean {
  const { pass, group, member } = work;
  const { machine, claim, name } = member;
  const provisioner = provisioners.get(pass.blueprint.pattern.provisioner);
  if (!machine.metadata.finalizers.includes(MEMBER_FINALIZER)) return false;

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
    verdict = fails("Upgrading", claim.cause);
    progress = isWithdrawn(pass, member) ? provisioner.upgrade(work, claim.version) : { done: false };
    if (progress.done) delete pass.claims[name];
  } else if (!member.leaving) progress = provisioner.join(work);

  verdict ??= provisioner.membership(work);
  const { labels, annotations } = group.wanted ? group.settings : machine.metadata;
  const next = {
    metadata: { ...machine.metadata, labels, annotations },
    spec: { ...machine.spec, versions: progress.versions ?? machine.spec.versions },
    status: {
      ...machine.status,
      version: member.node?.version ?? machine.status.version,
      conditions: withConditions(machine.status.conditions, verdict ? { [MEMBER]: verdict } : {}, new Date(pass.nowMs)),
    },
  };
  if (!isDeepStrictEqual(next, machine)) pass.update.push(next);
  return !progress.done;
}
