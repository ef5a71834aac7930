// Keeps a version of Kubernetes away from nodes whose cgroups or containerd do not suit it.
import type { Reference, Wait } from "../../../../../libs/api/index.js";
import { groupBy } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import {
  containerdVersionIn,
  type NodePlatform,
  type Obstacle,
  upgradeObstacles,
  whyCannotRun,
} from "../../../../../libs/model/kubernetes/support.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import type { Facts, Member } from "../facts/facts.js";
import { type Decision, NOTHING } from "../steps/decision.js";
import { DONE, type Progress, together, waitFor } from "../steps/progress.js";

function isForUnsupportedNodes({ reason }: Wait): boolean {
  return reason === "UnsupportedNodes";
}

export function waitsForSupportedNodes({ waits = [] }: Decision): boolean {
  return waits.some(isForUnsupportedNodes);
}

/** The kubelet reports the running containerd. Before the machine is a node, the package's version is used instead. */
function platformOf({ host, node }: Member): NodePlatform {
  const installed = host?.status.software.containerRuntime?.observed ?? "";
  const [, packaged = ""] = /^(?:\d+:)?(\d+\.\d+\.\d+)/.exec(installed) ?? [];
  return {
    cgroupVersion: host?.status.facts?.cgroupVersion ?? 0,
    containerdVersion: node ? containerdVersionIn(node.runtime) : packaged,
  };
}

/** If the runtime is unmanaged, no setting of oakum's can upgrade it, so the usual remedy does not apply. */
function remedyOf({ infrastructure }: Facts, { part, remedy }: Obstacle): string {
  const isUnmanaged = part === "containerd" && infrastructure?.spec.unmanaged.includes("containerRuntime");
  return isUnmanaged ? "upgrade containerd yourself, as the class leaves it unmanaged" : remedy;
}

/** A step that is done while all these machines can run a version. Otherwise it has one wait for each cause. */
export function awaitSupportForUpgrade(
  facts: Facts,
  subject: Reference,
  members: readonly Member[],
  version: string,
): Progress {
  if (facts.cluster.spec.unsafeSkipVersionChecks) return DONE;
  // A patch asks nothing new of a node, and must not be kept from one that already runs the minor.
  const moving = members.filter((member) => !member.isLeaving && minorOf(member.version) < minorOf(version));
  const found = moving.flatMap((member) =>
    upgradeObstacles(version, platformOf(member)).map((obstacle) => ({ member, obstacle })),
  );
  const byCause = [...groupBy(found, ({ obstacle }) => obstacle.cause)];
  return together(
    byCause.map(([cause, affected]) => {
      const names = listSome(affected.map(({ member }) => member.name));
      const remedy = `${affected[0] && remedyOf(facts, affected[0].obstacle)}; or set the version back`;
      return waitFor(subject, "UnsupportedNodes", `${names} cannot be upgraded: ${cause}`, { remedy });
    }),
  );
}

/** A step that is done while a kubelet of this version would start on a machine that is about to join. */
export function awaitSupportForJoin(facts: Facts, member: Member, version: string): Progress {
  if (facts.cluster.spec.unsafeSkipVersionChecks) return DONE;
  // With this setting, a kubelet still starts on cgroup v1.
  const acceptsV1 = member.machine.spec.bootstrap?.kubelet?.failCgroupV1 === false;
  const platform = platformOf(member);
  const obstacle = whyCannotRun(version, acceptsV1 ? { ...platform, cgroupVersion: 0 } : platform);
  if (obstacle === undefined) return DONE;
  const message = `${member.name} cannot join: ${obstacle.cause}`;
  return waitFor(member.reference, "UnsupportedNodes", message, { remedy: remedyOf(facts, obstacle) });
}

/** The cluster repeats that a machine cannot join, as its groups would only say that they are scaling up. */
export function reportUnsupportedNodes(facts: Facts, { waits = [] }: Decision): Decision {
  const first = waits.find(isForUnsupportedNodes);
  const isOfMachine = first !== undefined && facts.members.some(({ reference }) => reference === first.subject);
  return isOfMachine ? { waits: [{ ...first, subject: facts.reference }] } : NOTHING;
}
