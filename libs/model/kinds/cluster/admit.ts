// Admits a Cluster by itself. The checks that need its class start in class-revisions.ts.

import type { Cluster, ClusterSpec, GroupTopology } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { CONTROL_PLANE } from "../../../api/labels.js";
import { quote } from "../../../base/text.js";
import { LATEST, WORKER_LISTS } from "../../cluster/blueprint.js";
import type { Field } from "../../manifest/field.js";
import { admitGroupSettings, admitVersion } from "../../rules/groups.js";
import { checkValues } from "../../rules/values.js";
import { admitBackupPolicy } from "./backup.js";
import { admitIngresses } from "./ingress.js";

const CONTROL_PLANE_SIZES = [1, 3, 5, 7, 9];

function admitControlPlane(group: GroupTopology, field: Field): void {
  for (const name of ["name", "class", "version", "deferUpgrade", "holdUpgradeSequence"] as const) {
    if (group[name]) field.at(name).report("is only for worker groups; remove it");
  }
  if (!CONTROL_PLANE_SIZES.includes(group.replicas ?? 1)) {
    field.at("replicas").report("must be 1, 3, 5, 7 or 9: etcd needs a majority, which an even number makes no safer");
  }
  admitGroupSettings(group, "controlPlane", field);
  checkValues(group.values, field.at("values"));
}

function checkWorkerName(name: string, taken: ReadonlySet<string>, field: Field): void {
  const isValid = field.requireName(name);
  if (isValid && taken.has(name)) field.report(`${quote(name)} is given twice; remove or rename one`);
  if (name === CONTROL_PLANE) field.report(`${CONTROL_PLANE} is reserved; choose another`);
}

/** Returns the names of the worker groups. */
function admitWorkers(spec: ClusterSpec, field: Field): Set<string> {
  spec.workers ??= { deployments: [], pools: [] };
  const names = new Set<string>();
  for (const list of WORKER_LISTS) {
    for (const [index, group] of spec.workers[list].entries()) {
      const item = field.at(list, index);
      checkWorkerName(group.name, names, item.at("name"));
      names.add(group.name);
      item.at("class").requireName(group.class);
      group.version = admitVersion(group.version, item.at("version"));
      admitGroupSettings(group, list, item);
      checkValues(group.values, item.at("values"));
    }
  }
  return names;
}

function admitCaHash(given: string, field: Field): string {
  const hash = given.toLowerCase();
  if (hash !== "" && !/^sha256:[0-9a-f]{64}$/.test(hash)) {
    field.report(`${quote(hash)} is not the hash of a CA; \`oakum adopt --dry-run\` prints it`);
  }
  return hash;
}

function admitClassRevision(given: string, field: Field): string {
  const revision = given.toLowerCase();
  if (revision === "" || revision === LATEST || /^[1-9]\d{0,8}$/.test(revision)) return revision;
  field.report(`${quote(revision)} is neither a revision number nor latest`);
  return LATEST;
}

export function admitCluster({ spec }: Whole<Cluster>, field: Field): void {
  field.at("class").refersTo(kinds.clusterClass, spec.class);
  if (spec.disruption?.maxUnavailable === 0) {
    field.at("disruption", "maxUnavailable").report("must be at least 1; to stop all work, set paused");
  }
  if (spec.upgradeConcurrency === 0) field.at("upgradeConcurrency").report("must be at least 1");
  spec.version = admitVersion(spec.version, field.at("version"));
  spec.adopt = admitCaHash(spec.adopt, field.at("adopt"));
  spec.classRevision = admitClassRevision(spec.classRevision, field.at("classRevision"));
  checkValues(spec.values, field.at("values"));
  if (spec.backup) admitBackupPolicy(spec.backup, field.at("backup"));

  if (spec.controlPlane) admitControlPlane(spec.controlPlane, field.at("controlPlane"));
  const workerNames = admitWorkers(spec, field.at("workers"));
  const groupNames = spec.version === "" ? [...workerNames] : [CONTROL_PLANE, ...workerNames];
  admitIngresses(spec.ingresses, groupNames, field.at("ingresses"));
}
