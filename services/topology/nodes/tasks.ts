// Work on a node that keeps its version: new settings, new certificates, and pauses without pods.
import { deepEqual } from "fast-equals";
import { Bootstrap, type Claim, NodeAction } from "../../../libs/api/index.js";
import { wantsDrain } from "../../../libs/disruption/budgets.js";
import { UNDONE } from "../../../libs/kubernetes/reconfiguring.js";
import { taintsOf } from "../../../libs/kubernetes/taints.js";
import { describeHold, inForce } from "../../../libs/profiles/holds.js";
import type { Progress, Work } from "../provisioners/provisioner.js";
import { claimKey, drain, noteDrained, uncordon } from "./drain.js";
import { configured, hasSettings, settingsDigest, wantedRoles, wantedSettings } from "./settings.js";

export type Task = Pick<Claim, "task" | "cause">;

export function drainingHold({ pass, member: { host } }: Work): string | undefined {
  const hold = inForce(host?.spec.hold, pass.nowMs);
  return hold?.drain && hold.id !== host?.spec.liftedHold ? describeHold(hold) : undefined;
}

function dueCertificate({ pass, member: { host } }: Work): string | undefined {
  if (pass.observed.infrastructure?.spec.unmanaged.includes("certificates")) return undefined;
  const [first] = host?.status.kubernetes?.certificates ?? [];
  return first?.renewAt && pass.hasPassed(first.renewAt.getTime()) ? first.name : undefined;
}

/** What a machine that has joined needs next. */
export function dueTask(work: Work): Task | undefined {
  const { group, member } = work;
  const { host, nodeReady, version } = member;
  const hold = drainingHold(work);
  if (hold) return { task: "maintain", cause: hold };
  if (host && nodeReady && wantsDrain(host)) {
    const step = host.status.pending.find(({ needsDrain }) => needsDrain);
    return { task: "maintain", cause: `draining to ${step?.action} ${step?.target}`.replace(/ \*$/, "") };
  }
  const certificate = dueCertificate(work);
  if (certificate) return { task: "renew", cause: `renewing ${certificate} and the other certificates` };
  if (group.isOutdated(member) || version !== group.record?.spec.version || !group.wanted) return undefined;
  if (!deepEqual(member.machine.spec.roles, wantedRoles(work)))
    return { task: "roles", cause: `taking the roles ${wantedRoles(work).join(" and ")}` };
  const [difference] = hasSettings(work) ? (host?.status.kubernetes?.drift ?? []) : ["its settings have changed"];
  return difference ? { task: "reconfigure", cause: `reconfiguring, as ${difference}` } : undefined;
}

function maintain(work: Work): Progress {
  const { pass, member } = work;
  const { host, reference, name } = member;
  const isHeld = drainingHold(work) !== undefined || host?.status.hold?.drain === true;
  if (!isHeld && !member.hasPermit && !(host && wantsDrain(host)))
    return { done: uncordon(work, member.node?.version ?? member.version) };
  // The pods of a broken node never end, and what waits for the drain may be what mends it.
  if (pass.observed.view && !member.nodeReady) noteDrained(work);
  else if (!drain(work)) return { done: false };
  const more = isHeld ? { release: `oakum host unhold ${name}`, resting: true } : {};
  pass.wait(
    reference,
    isHeld ? "Held" : "Drained",
    `${name} is drained, and ${isHeld ? "held" : "takes its steps"}`,
    more,
  );
  return { done: false };
}

function reconfigure(work: Work): Progress {
  const { pass, editor, member } = work;
  const digest = settingsDigest(work);
  const wish = { ...configured(work, NodeAction.RECONFIGURE, member.version), key: `${claimKey(work)} ${digest}` };
  const { error = "" } = pass.operations.find(wish)?.status ?? {};
  if (error.startsWith(UNDONE)) {
    const message = `the new settings failed on ${member.name}, and ${error}`;
    editor.status.failedSettings = { digest, message };
    pass.events.push({ subject: member.reference, reason: "ReconfigurationFailed", message, warning: true });
    return { done: true };
  }
  if (!pass.operate(wish) || !pass.operate({ ...wish, action: NodeAction.SETTLE })) return { done: false };
  return { done: hasSettings(work), settings: wantedSettings(work) };
}

function renew(work: Work): Progress {
  const { pass, member } = work;
  if (
    !pass.operate({ action: NodeAction.RENEW, member, bootstrap: member.machine.spec.bootstrap, key: claimKey(work) })
  )
    return { done: false };
  const certificate = dueCertificate(work);
  // Its report may come after its answer. And if kubeadm has left one out, a second run would too.
  if (certificate) {
    const release = `renew it on ${member.name} by hand`;
    pass.wait(member.reference, "NotRenewed", `${certificate} of ${member.name} is still due`, { release });
  }
  return { done: certificate === undefined };
}

/** A role shows only in the node's taints, so nothing is restarted. */
function changeRoles(work: Work): Progress {
  const { pass, member } = work;
  const { roles: present, bootstrap } = member.machine.spec;
  const roles = wantedRoles(work);
  if (deepEqual(present, roles)) return { done: true };
  const taintsFor = (some: readonly string[]): Bootstrap =>
    Bootstrap.fromPartial({ taints: taintsOf(some, bootstrap?.taints ?? []) });
  const isDone = pass.operate({
    action: NodeAction.SETTLE,
    member,
    bootstrap: taintsFor(roles),
    previousBootstrap: taintsFor(present),
    key: `${claimKey(work)} ${present.join()} ${roles.join()}`,
  });
  return { done: false, settings: isDone ? { roles } : undefined };
}

export function carryOutTask(work: Work, task: string): Progress {
  if (task === "roles") return changeRoles(work);
  return task === "reconfigure" ? reconfigure(work) : task === "renew" ? renew(work) : maintain(work);
}
