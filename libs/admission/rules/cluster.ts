import type { Cluster, ClusterClass, ClusterClassSpec, Constraints } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../field.js";
import { MAX_REPLICAS } from "../limits.js";

const CLUSTER_PROVISIONERS = ["plain"] as const;

export const LATEST = "latest";
const LEAST_MEMORY = 128 * 1024 * 1024;

function admitConstraints(constraints: Constraints | undefined, field: Field): Constraints | undefined {
  if (constraints?.memory && constraints.memory < LEAST_MEMORY) {
    field.at("memory").report(`${constraints.memory} bytes cannot run a host; give at least 128MiB, with its unit`);
  }
  if (constraints && constraints.cores > 4096) field.at("cores").report("must be at most 4096");
  // Empty and absent must be one value, or writing `constraints: {}` would replace machines.
  return constraints?.cores || constraints?.memory ? constraints : undefined;
}

export function admitClusterClass({ spec }: Whole<ClusterClass>, field: Field): void {
  spec.provisioner = field.at("provisioner").choose(spec.provisioner, CLUSTER_PROVISIONERS);
  spec.workers ??= { deployments: [] };
  const list = field.at("workers", "deployments");
  list.requireDistinct(
    spec.workers.deployments.map(({ name }) => name),
    "name",
  );
  for (const [position, { name, machine, profiles }] of spec.workers.deployments.entries()) {
    const item = list.at(position);
    item.at("name").requireName(name);
    item.at("machine", "provider").refersTo(kinds.provider, machine?.provider ?? "");
    if (machine) machine.constraints = admitConstraints(machine.constraints, item.at("machine", "constraints"));
    item.at("profiles").requireDistinct(profiles);
    for (const [at, profile] of profiles.entries()) item.at("profiles", at).refersTo(kinds.hostProfile, profile);
  }
}

export function admitCluster({ spec }: Whole<Cluster>, field: Field): void {
  field.at("class").refersTo(kinds.clusterClass, spec.class);
  if (spec.disruption?.maxUnavailable === 0) field.at("disruption", "maxUnavailable").report("must be at least 1");
  spec.classRevision = spec.classRevision.toLowerCase();
  if (!/^(|latest|[1-9]\d{0,8})$/.test(spec.classRevision)) {
    field.at("classRevision").report(`${quote(spec.classRevision)} is neither a revision number nor latest`);
    spec.classRevision = LATEST;
  }
  spec.workers ??= { deployments: [] };
  const list = field.at("workers", "deployments");
  list.requireDistinct(
    spec.workers.deployments.map(({ name }) => name),
    "name",
  );
  for (const [position, group] of spec.workers.deployments.entries()) {
    list.at(position, "name").requireName(group.name);
    if (group.name === "control-plane") list.at(position, "name").report("control-plane is reserved; choose another");
    list.at(position, "class").requireName(group.class);
    group.replicas ??= 1;
    if (group.replicas > MAX_REPLICAS) list.at(position, "replicas").report(`must be at most ${MAX_REPLICAS}`);
  }
}

/** The cluster's groups that the class does not offer, each with its position and a message. */
export function groupsWithoutClass(
  { spec }: Whole<Cluster>,
  pattern: ClusterClassSpec,
): { position: number; message: string }[] {
  const offered = (pattern.workers?.deployments ?? []).map(({ name }) => name);
  return (spec.workers?.deployments ?? []).flatMap((group, position) =>
    group.class === "" || offered.includes(group.class)
      ? []
      : [{ position, message: `has no deployment named ${quote(group.class)}; ${suggest(group.class, offered)}` }],
  );
}
