// What a class and a cluster can both say about a group.
import {
  ConditionStatus,
  DeletePolicy,
  type GroupClass,
  type GroupTopology,
  type HealthCheck,
  type Strategy,
  StrategyType,
} from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { isLabelKey } from "../../api/labels.js";
import { durationMs } from "../../api/units.js";
import { quote } from "../../base/text.js";
import { isAmount, parseRange } from "../cluster/amounts.js";
import { definesCheck, type GroupList } from "../cluster/blueprint.js";
import { isVersion, withoutV } from "../kubernetes/versions.js";
import type { Field } from "../manifest/field.js";
import { admitBootstrap } from "./bootstrap.js";
import { checkDrainRules } from "./drain-rules.js";
import { admitMachineShape, MIN_MEMORY } from "./machine.js";
import { checkOwnLabels } from "./metadata.js";

const DURATIONS = ["minReady", "drainTimeout", "nodeDeletionTimeout", "volumeDetachTimeout"] as const;

export function admitVersion(given: string, field: Field): string {
  const version = withoutV(given);
  if (version === "" || isVersion(version)) return version;
  field.report(
    /^\d+\.\d+$/.test(version)
      ? `${version} needs its patch number, as in ${version}.0`
      : `${quote(given)} is not a version, such as 1.34.3`,
  );
  return version;
}

function checkAmount(text: string, field: Field): void {
  if (text !== "" && !isAmount(text))
    field.report(`${quote(text)} is neither a whole number nor a percentage, such as 25%`);
}

function admitStrategy(strategy: Strategy, list: GroupList, field: Field): void {
  field.at("type").enumValue(strategy.type, StrategyType, StrategyType.UNSPECIFIED);
  field.at("deletePolicy").enumValue(strategy.deletePolicy, DeletePolicy, DeletePolicy.UNSPECIFIED);
  for (const name of ["maxSurge", "maxUnavailable"] as const) checkAmount(strategy[name], field.at(name));
  if (list === "controlPlane") {
    if (!["", "0", "1"].includes(strategy.maxSurge)) field.at("maxSurge").report("is 0 or 1 for the control plane");
    for (const name of ["maxUnavailable", "deletePolicy"] as const) {
      if (strategy[name])
        field.at(name).report("is not for the control plane, which changes one machine at a time; remove it");
    }
  } else if (/^0%?$/.test(strategy.maxSurge) && /^0%?$/.test(strategy.maxUnavailable)) {
    field.at("maxUnavailable").report("cannot be 0 while maxSurge is, as no machine could be replaced; raise one");
  }
}

function admitHealthCheck(check: HealthCheck, field: Field): void {
  if (!definesCheck(check)) return;
  if (check.unhealthyConditions.length === 0) {
    field.at("unhealthyConditions").report("needs at least one, such as {type: Ready, status: Unknown, timeout: 5m}");
  }
  for (const [at, { type, status, timeout }] of check.unhealthyConditions.entries()) {
    const item = field.at("unhealthyConditions", at);
    if (!isLabelKey(type)) item.at("type").report(`${quote(type)} is not a condition's type, such as Ready`);
    if (status === ConditionStatus.UNSPECIFIED) item.at("status").report("is required; one of True, False, Unknown");
    if (timeout === undefined || durationMs(timeout) < 0) item.at("timeout").report("is required, such as 5m");
  }
  checkAmount(check.maxUnhealthy, field.at("maxUnhealthy"));
  if (check.unhealthyRange !== "" && !parseRange(check.unhealthyRange))
    field.at("unhealthyRange").report('is not a rising range, such as "[1-2]"');
  const startupMs = durationMs(check.startupTimeout);
  if (startupMs !== 0 && startupMs < 30_000)
    field.at("startupTimeout").report("must be at least 30s, or 0 to turn it off");
}

export function admitGroupSettings(group: GroupClass | GroupTopology, list: GroupList, field: Field): void {
  checkOwnLabels(group.metadata?.labels ?? {}, field.at("metadata", "labels"));
  for (const key of Object.keys(group.metadata?.annotations ?? {})) {
    if (!isLabelKey(key)) field.at("metadata", "annotations", key).report(`${quote(key)} is not an annotation key`);
  }
  if (group.strategy) admitStrategy(group.strategy, list, field.at("strategy"));
  if (group.healthCheck && list === "pools") field.at("healthCheck").report("a pool has none; use a deployment");
  else if (group.healthCheck) admitHealthCheck(group.healthCheck, field.at("healthCheck"));
  field.at("zones").requireDistinct(group.zones);
  checkDrainRules(group.drainRules, field.at("drainRules"));
  for (const name of DURATIONS) if (durationMs(group[name]) < 0) field.at(name).report("cannot be negative");
}

/** The parts that patches can change, and that are therefore admitted again for each cluster. */
export function admitSection(section: GroupClass, list: GroupList, field: Field): void {
  const { machine, profiles } = section;
  field.at("machine", "provider").refersTo(kinds.provider, machine?.provider ?? "");
  if (machine) admitMachineShape(machine, field.at("machine"));
  for (const [name, { existing }] of Object.entries(machine?.volumes ?? {})) {
    if (existing)
      field.at("machine", "volumes", name, "existing").report("several machines cannot share it; give a size");
  }
  const { cores = 0, memory = 0 } = machine?.constraints ?? {};
  if (list === "controlPlane" && (cores === 1 || (memory >= MIN_MEMORY && memory < 1700 * 1024 * 1024))) {
    field.at("machine", "constraints").report("kubeadm needs 2 cores and 1700MiB for a control plane");
  }
  field.at("profiles").requireDistinct(profiles);
  for (const [at, profile] of profiles.entries()) field.at("profiles", at).refersTo(kinds.hostProfile, profile);
  section.bootstrap = admitBootstrap(section.bootstrap, list === "controlPlane", field.at("bootstrap"));
}

export const ONLY_KUBERNETES = "is for Kubernetes, and the provisioner plain has none; remove it";
