import type { Cluster, GroupTopology } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE } from "../../../api/labels.js";
import { quote } from "../../../base/text.js";
import { LATEST } from "../../cluster/blueprint.js";
import type { Field } from "../../manifest/field.js";
import { admitGroupSettings, admitVersion } from "../../rules/groups.js";
import { admitBackupPolicy } from "./backup.js";
import { admitIngresses } from "./ingress.js";

function admitControlPlane(group: GroupTopology, field: Field): void {
  for (const name of ["name", "class", "version", "deferUpgrade", "holdUpgradeSequence"] as const) {
    if (group[name]) field.at(name).report("is only for worker groups; remove it");
  }
  const { replicas = 1 } = group;
  if (replicas % 2 === 0 || replicas > 9)
    field.at("replicas").report("must be 1, 3, 5, 7 or 9: etcd needs a majority, which an even number makes no safer");
  admitGroupSettings(group, "controlPlane", field);
}

/** What can be told without the class. */
export function admitCluster({ spec }: Whole<Cluster>, field: Field): void {
  field.at("class").refersTo(kinds.clusterClass, spec.class);
  if (spec.disruption?.maxUnavailable === 0)
    field.at("disruption", "maxUnavailable").report("must be at least 1; to stop all work, set paused");
  if (spec.upgradeConcurrency === 0) field.at("upgradeConcurrency").report("must be at least 1");
  spec.version = admitVersion(spec.version, field.at("version"));
  spec.adopt = spec.adopt.toLowerCase();
  if (!/^(|sha256:[0-9a-f]{64})$/.test(spec.adopt))
    field.at("adopt").report(`${quote(spec.adopt)} is not the hash of a CA; \`oakum adopt --dry-run\` prints it`);
  spec.classRevision = spec.classRevision.toLowerCase();
  if (!/^(|latest|[1-9]\d{0,8})$/.test(spec.classRevision)) {
    field.at("classRevision").report(`${quote(spec.classRevision)} is neither a revision number nor latest`);
    spec.classRevision = LATEST;
  }
  if (spec.backup) admitBackupPolicy(spec.backup, field.at("backup"));
  if (spec.controlPlane) admitControlPlane(spec.controlPlane, field.at("controlPlane"));

  spec.workers ??= { deployments: [], pools: [] };
  const names = new Set<string>();
  for (const list of ["deployments", "pools"] as const) {
    for (const [position, group] of spec.workers[list].entries()) {
      const item = field.at("workers", list, position);
      if (item.at("name").requireName(group.name) && names.has(group.name))
        item.at("name").report(`${quote(group.name)} is given twice; remove or rename one`);
      if (group.name === CONTROL_PLANE) item.at("name").report(`${CONTROL_PLANE} is reserved; choose another`);
      names.add(group.name);
      item.at("class").requireName(group.class);
      group.version = admitVersion(group.version, item.at("version"));
      admitGroupSettings(group, list, item);
    }
  }
  admitIngresses(spec.ingresses, [...(spec.version ? [CONTROL_PLANE] : []), ...names], field.at("ingresses"));
}
