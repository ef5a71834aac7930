// Checks an edit of a cluster's version, or of a group's, against what its machines run.
import { CONTROL_PLANE, groupOf } from "../../../api/labels.js";
import { Blueprint } from "../../cluster/blueprint.js";
import { whyUnsupported } from "../../kubernetes/support.js";
import { objectionTo } from "../../kubernetes/upgrade-path.js";
import { compareVersions, highest } from "../../kubernetes/versions.js";
import type { Field } from "../../manifest/field.js";
import type { RunningCluster } from "../../rules/running-cluster.js";

type VersionProblem = Readonly<{ field: Field; message: string }>;

/** Warns of an unsupported version only when it is chosen, so that later edits of the cluster pass quietly. */
export function warnOfVersion({ cluster }: Blueprint, running: RunningCluster | undefined): string[] {
  const { version } = cluster.spec;
  if (version === "" || version === running?.cluster.spec.version) return [];
  const obstacle = whyUnsupported(version);
  return obstacle ? [`Cluster ${cluster.metadata.name}: ${obstacle.cause}; ${obstacle.remedy}`] : [];
}

function findGroupDowngrades(blueprint: Blueprint, { machines }: RunningCluster, field: Field): VersionProblem[] {
  return blueprint.groups.flatMap(({ name, path, topology: { version } }) => {
    const members = machines.filter((machine) => groupOf(machine) === name);
    const taken = highest(members.flatMap((machine) => machine.spec.versions?.kubelet ?? []));
    if (version === "" || taken === undefined || compareVersions(version, taken) >= 0) return [];
    const message = `${version} is lower than ${taken}, which its machines have taken, and Kubernetes cannot be downgraded`;
    return [{ field: field.at(...path, "version"), message }];
  });
}

/** Lists the versions of the worker groups that follow the cluster's version. */
function followingWorkerVersions(blueprint: Blueprint, running: RunningCluster): string[] {
  // A group that is deferred or pinned, before this edit or after it, does not block an upgrade.
  const before = new Blueprint(running.cluster, blueprint.classSpec);
  const exempt = [...blueprint.groups, ...before.groups].filter((group) => group.deferred || group.topology.version);
  const exemptNames = new Set([CONTROL_PLANE, ...exempt.map(({ name }) => name)]);

  const following = [...running.groups].filter(([name]) => !exemptNames.has(name));
  return following.flatMap(([, { record }]) => [record.spec.version, record.status.version].filter(Boolean));
}

function findClusterProblems(blueprint: Blueprint, running: RunningCluster, field: Field): VersionProblem[] {
  const controlPlane = running.groups.get(CONTROL_PLANE)?.record;
  const message = objectionTo({
    from: running.cluster.spec.version,
    to: blueprint.cluster.spec.version,
    listed: blueprint.classSpec.versions,
    controlPlane: controlPlane && {
      specVersion: controlPlane.spec.version,
      statusVersion: controlPlane.status.version || undefined,
    },
    workerVersions: followingWorkerVersions(blueprint, running),
    owedHooks: running.cluster.status.owedHooks,
    highestTaken: highest(running.machines.flatMap((machine) => machine.spec.versions?.kubeadm ?? [])) ?? "0.0.0",
  });
  return message ? [{ field: field.at("version"), message }] : [];
}

/** Reports what is wrong with the new versions. With `unsafeSkipVersionChecks`, it returns warnings instead. */
export function checkVersionChange(blueprint: Blueprint, running: RunningCluster, field: Field): string[] {
  const { metadata, spec } = blueprint.cluster;
  if (spec.version === "" || running.cluster.spec.version === "") return [];

  const problems = [
    ...findGroupDowngrades(blueprint, running, field),
    ...findClusterProblems(blueprint, running, field),
  ];
  if (spec.unsafeSkipVersionChecks) {
    return problems.map(({ message }) => `Cluster ${metadata.name} skips a check of its version: ${message}`);
  }
  for (const problem of problems) problem.field.report(problem.message);
  return [];
}
