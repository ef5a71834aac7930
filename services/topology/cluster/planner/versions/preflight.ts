// Checks an upgrade before it touches a machine, so that no obstacle is found when half of the machines have moved.
import { NodeAction, StrategyType } from "../../../../../libs/api/index.js";
import { groupBy } from "../../../../../libs/base/order.js";
import { isNewerThanSupported, whyUnsupported } from "../../../../../libs/model/kubernetes/support.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { run } from "../steps/operations.js";
import { along, DONE, inOrder, type Progress, waitFor } from "../steps/progress.js";
import { followsCluster } from "./group-versions.js";
import { kubeadmsOnTheWay } from "./kubeadms-on-the-way.js";
import { awaitSupportForUpgrade } from "./node-support.js";

const PUBLISH_REMEDY = "publish the packages, or set the version back";

function canCheck({ node, isConnected, isHeld, isLeaving }: Member): boolean {
  return node !== undefined && isConnected && !isHeld && !isLeaving;
}

function osFamilyOf({ host }: Member): string {
  return host?.status.facts?.osFamily ?? "";
}

/** Checks a version in one machine's repositories. A failure blocks other machines too, so the cluster reports it. */
function checkPackagesOn(facts: Facts, member: Member, version: string, remedy = PUBLISH_REMEDY): Progress {
  const check = run(facts, { action: NodeAction.CHECK, member, version, remedy });
  return along(check, { waits: check.waits?.map((wait) => ({ ...wait, subject: facts.reference })) });
}

/** Waits if the target is too new for oakum. A minor that is too old passes, as it is on the way to a supported one. */
function awaitKnownMinor(facts: Facts, target: string): Progress {
  const { spec, status } = facts.cluster;
  const isPatch = minorOf(status.version) === minorOf(target);
  if (isPatch || spec.unsafeSkipVersionChecks || !isNewerThanSupported(target)) return DONE;
  const { cause = "", remedy } = whyUnsupported(target) ?? {};
  return waitFor(facts.reference, "UnsupportedChange", cause, { remedy: `${remedy}, or set the version back` });
}

/** Returns one machine of each OS family that the control plane lacks, as each has its own packages and key file. */
function oneOfEachOtherFamily(facts: Facts, members: readonly Member[]): Member[] {
  const covered = new Set(facts.controlPlane?.members.map(osFamilyOf));
  const others = members.filter((member) => canCheck(member) && !covered.has(osFamilyOf(member)));
  return [...groupBy(others, osFamilyOf).values()].flatMap((family) => family.slice(0, 1));
}

/** Checks the nodes against the last version of the path, and the packages and signing key of every version on it. */
export function checkUpgradePath(facts: Facts, path: readonly string[]): Progress {
  const target = path.at(-1) ?? facts.cluster.spec.version;
  // Deferred and pinned groups stay where they are. They are checked when their own turn comes.
  const groups = facts.groups.filter((group) => group.isControlPlane || followsCluster(group));
  const members = groups.flatMap((group) => group.members);
  const otherFamilies = oneOfEachOtherFamily(facts, members);
  const packageChecks = path.flatMap((version) => [
    () => run(facts, { action: NodeAction.CHECK, version, remedy: PUBLISH_REMEDY }),
    ...otherFamilies.map((member) => () => checkPackagesOn(facts, member, version)),
  ]);
  return inOrder([
    () => awaitKnownMinor(facts, target),
    () => awaitSupportForUpgrade(facts, facts.reference, members, target),
    ...packageChecks,
  ]);
}

function checkGroupPackages(facts: Facts, group: GroupFacts, version: string): Progress {
  const checker = group.members.find(canCheck);
  if (checker === undefined) return DONE;
  const isInPlace = group.settings.strategy.type === StrategyType.IN_PLACE;
  const onTheWay = new Set(
    isInPlace ? group.members.flatMap((member) => kubeadmsOnTheWay(facts, member, version)) : [],
  );
  const checksOnTheWay = [...onTheWay].map((kubeadm) => {
    const remedy = `publish the packages of ${kubeadm}, or list another version of its minor under the class's versions`;
    return () => checkPackagesOn(facts, checker, kubeadm, remedy);
  });
  // The control plane has just been installed from the repository of its own version.
  const isProven = version === facts.view?.version;
  return inOrder([...checksOnTheWay, () => (isProven ? DONE : checkPackagesOn(facts, checker, version))]);
}

/** Checks a group of workers, which may go to other versions than the control plane does, or go much later. */
export function checkGroupUpgrade(facts: Facts, group: GroupFacts, version: string): Progress {
  return inOrder([
    () => awaitSupportForUpgrade(facts, group.reference ?? facts.reference, group.members, version),
    () => checkGroupPackages(facts, group, version),
  ]);
}
