import { type ClusterSpec, GroupTopology } from "../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../libs/api/labels.js";
import { UsageError } from "../../../libs/base/errors.js";
import { quote, suggest } from "../../../libs/base/text.js";
import { editCluster } from "../../client/edit-cluster.js";
import type { ScaleOptions } from "./command.js";

function parseReplicas(text: string): number {
  if (!/^(0|[1-9]\d{0,8})$/.test(text)) throw new UsageError(`${quote(text)} is not a number of machines`);
  return Number(text);
}

function findWorkerGroup(spec: ClusterSpec, name: string): GroupTopology {
  const groups = [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
  const group = groups.find((candidate) => candidate.name === name);
  if (group) return group;

  const knownNames = groups.map((candidate) => candidate.name);
  // Only a Kubernetes cluster has a version, and a control plane.
  if (spec.version) knownNames.unshift(CONTROL_PLANE);
  throw new UsageError(`the cluster has no group named ${quote(name)}; ${suggest(name, knownNames)}`);
}

export function run(cluster: string, group: string, replicasText: string, options: ScaleOptions): Promise<void> {
  const replicas = parseReplicas(replicasText);
  return editCluster("scale", cluster, options, (spec) => {
    if (group === CONTROL_PLANE) {
      spec.controlPlane ??= GroupTopology.create();
      spec.controlPlane.replicas = replicas;
    } else {
      findWorkerGroup(spec, group).replicas = replicas;
    }
  });
}
