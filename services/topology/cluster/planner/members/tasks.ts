// Carries out the task for which a node is claimed: new settings, new roles, new certificates, or a pause without pods.
import { deepEqual } from "fast-equals";
import { Bootstrap, NodeAction } from "../../../../../libs/api/index.js";
import { wantsDrain } from "../../../../../libs/model/disruption/budgets.js";
import type { NodeTask } from "../../../../../libs/model/disruption/claims.js";
import { UNDONE } from "../../../../../libs/model/kubernetes/reconfiguring.js";
import { taintsOf } from "../../../../../libs/model/kubernetes/taints.js";
import { warning } from "../steps/decision.js";
import { storedOperation } from "../steps/operation-names.js";
import { run } from "../steps/operations.js";
import { DONE, done, inOrder, type Progress, pending, waitFor } from "../steps/progress.js";
import {
  hasWantedSettings,
  kubeadmRequest,
  wantedSettings,
  wantedSettingsDigest,
  wantedSpec,
} from "../steps/settings.js";
import { claimKey, drain, editClaim, uncordon } from "./drain.js";
import { drainingHold, dueCertificate } from "./due-tasks.js";
import type { MemberWork } from "./work.js";

/** The pods of a broken node never end, and what waits for the drain may be what repairs the node. */
function drainUnlessBroken(work: MemberWork): Progress {
  const isBroken = work.facts.view !== undefined && !work.member.isNodeReady;
  return isBroken ? done(editClaim(work.member, { drained: true })) : drain(work);
}

/** Keeps the node drained for as long as it is held, or its host takes steps that need that. */
function maintain(work: MemberWork): Progress {
  const { member } = work;
  const { host, reference, name } = member;
  const isHeld = drainingHold(work) !== undefined || host?.status.hold?.drain === true;
  const hasSteps = member.hasPermit || (host !== undefined && wantsDrain(host));
  if (!isHeld && !hasSteps) return uncordon(work, member.node?.version ?? member.version);

  const stayDrained = isHeld
    ? waitFor(reference, "Held", `${name} is drained, and held`, { remedy: `oakum host unhold ${name}`, resting: true })
    : waitFor(reference, "Drained", `${name} is drained, and takes its steps`);
  return inOrder([() => drainUnlessBroken(work), () => stayDrained]);
}

function reconfigure(work: MemberWork): Progress {
  const { facts, member } = work;
  const digest = wantedSettingsDigest(work);
  const key = `${claimKey(member)} ${digest}`;
  const request = { ...kubeadmRequest(work, NodeAction.RECONFIGURE, member.version), key };

  // The agent has taken the settings back. The group remembers them, so that they are tried on no other machine.
  const error = storedOperation(facts, request)?.status.error ?? "";
  if (error.startsWith(UNDONE)) {
    const message = `the new settings failed on ${member.name}, and ${error}`;
    const failure = { groupStatus: { failedSettings: { digest, message } } };
    return done(failure, warning(member.reference, "ReconfigurationFailed", message));
  }
  return inOrder([
    () => run(facts, request),
    () => run(facts, { ...request, action: NodeAction.SETTLE }),
    () => (hasWantedSettings(work) ? DONE : pending({ machineSpec: wantedSettings(work) })),
  ]);
}

/** The host's report may come after its answer. And if kubeadm has left a certificate out, a second run would too. */
function awaitRenewedCertificates(work: MemberWork): Progress {
  const { name, reference } = work.member;
  const certificate = dueCertificate(work);
  if (certificate === undefined) return DONE;
  const remedy = `renew it on ${name} by hand`;
  return waitFor(reference, "NotRenewed", `${certificate} of ${name} is still due`, { remedy });
}

function renew(work: MemberWork): Progress {
  const { facts, member } = work;
  const request = { action: NodeAction.RENEW, member, bootstrap: member.machine.spec.bootstrap, key: claimKey(member) };
  return inOrder([() => run(facts, request), () => awaitRenewedCertificates(work)]);
}

/** A role shows only in the node's taints, so nothing is restarted. */
function changeRoles(work: MemberWork): Progress {
  const { facts, member } = work;
  const { roles: present, bootstrap } = member.machine.spec;
  const { roles } = wantedSpec(work);
  if (deepEqual(present, roles)) return DONE;
  const taintsFor = (some: readonly string[]): Bootstrap =>
    Bootstrap.fromPartial({ taints: taintsOf(some, bootstrap?.taints ?? []) });
  const request = {
    action: NodeAction.SETTLE,
    member,
    bootstrap: taintsFor(roles),
    previousBootstrap: taintsFor(present),
    key: `${claimKey(member)} ${present.join()} ${roles.join()}`,
  };
  return inOrder([() => run(facts, request), () => pending({ machineSpec: { roles } })]);
}

export const TASKS: Readonly<Record<NodeTask, (work: MemberWork) => Progress>> = {
  reconfigure,
  renew,
  roles: changeRoles,
  maintain,
};
