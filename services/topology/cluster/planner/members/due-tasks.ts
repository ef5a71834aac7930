// Says which task a node needs, if any. A task is work on a node that keeps its version.
import { deepEqual } from "fast-equals";
import type { NodeCertificate } from "../../../../../libs/api/index.js";
import { wantsDrain } from "../../../../../libs/model/disruption/budgets.js";
import type { NodeTask } from "../../../../../libs/model/disruption/claims.js";
import { describeHold, inForce } from "../../../../../libs/model/profile/holds.js";
import { hasWantedSettings, type MemberContext, wantedSpec } from "../steps/settings.js";

export type DueTask = Readonly<{ task: NodeTask; cause: string }>;

/** Describes the hold that asks for the node to be drained, if there is one. */
export function drainingHold({ facts, member: { host } }: MemberContext): string | undefined {
  const hold = inForce(host?.spec.hold, facts.nowMs);
  return hold?.drain && hold.id !== host?.spec.liftedHold ? describeHold(hold) : undefined;
}

/** The certificate that is next to be renewed. An agent reports that one first. */
export function nextCertificate({ facts, member }: MemberContext): NodeCertificate | undefined {
  if (facts.infrastructure?.spec.unmanaged.includes("certificates")) return undefined;
  return member.host?.status.kubernetes?.certificates[0];
}

/** Returns the name of the next certificate, if it is time to renew it. */
export function dueCertificate(context: MemberContext): string | undefined {
  const { name, renewAt } = nextCertificate(context) ?? {};
  return renewAt && context.facts.nowMs >= renewAt.getTime() ? name : undefined;
}

function dueMaintenance(context: MemberContext): DueTask | undefined {
  const { host, isNodeReady } = context.member;
  const hold = drainingHold(context);
  if (hold) return { task: "maintain", cause: hold };
  if (host === undefined || !isNodeReady || !wantsDrain(host)) return undefined;
  const step = host.status.pending.find(({ needsDrain }) => needsDrain);
  // The target `*` stands for the whole host, and is left out.
  return { task: "maintain", cause: `draining to ${step?.action} ${step?.target}`.replace(/ \*$/, "") };
}

function dueRenewal(context: MemberContext): DueTask | undefined {
  const certificate = dueCertificate(context);
  return certificate ? { task: "renew", cause: `renewing ${certificate} and the other certificates` } : undefined;
}

function dueChange(context: MemberContext): DueTask | undefined {
  const { group, member } = context;
  // A machine that is to be replaced or upgraded gets its new settings in that way.
  if (!group.wanted || group.outdated.has(member) || member.version !== group.record?.spec.version) return undefined;
  const { roles } = wantedSpec(context);
  if (!deepEqual(member.machine.spec.roles, roles)) {
    return { task: "roles", cause: `taking the roles ${roles.join(" and ")}` };
  }
  const difference = hasWantedSettings(context)
    ? member.host?.status.kubernetes?.drift[0]
    : "its settings have changed";
  return difference ? { task: "reconfigure", cause: `reconfiguring, as ${difference}` } : undefined;
}

/** Returns the node's most urgent task: maintenance, then renewal of certificates, then a change of settings. */
export function dueTask(context: MemberContext): DueTask | undefined {
  return dueMaintenance(context) ?? dueRenewal(context) ?? dueChange(context);
}
