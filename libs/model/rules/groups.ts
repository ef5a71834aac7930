// Admits the settings of a group that both a class and a cluster can give.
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

/** The problem with a field of a class whose provisioner is `plain`, or of a cluster of such a class. */
export const ONLY_KUBERNETES = "is for Kubernetes, and the provisioner plain has none; remove it";

/** The least memory with which kubeadm's preflight checks accept a control plane. */
const MIN_CONTROL_PLANE_MEMORY = 1700 * 1024 * 1024;
const MIN_STARTUP_TIMEOUT_MS = 30_000;
const DURATIONS = ["minReady", "drainTimeout", "nodeDeletionTimeout", "volumeDetachTimeout"] as const;

/** Returns a version of Kubernetes without its leading `v`. The empty string is allowed. */
export function admitVersion(given: string, field: Field): string {
  const version = withoutV(given);
  if (version === "" || isVersion(version)) return version;

  const lacksPatch = /^\d+\.\d+$/.test(version);
  if (lacksPatch) field.report(`${version} needs its patch number, as in ${version}.0`);
  else field.report(`${quote(given)} is not a version, such as 1.34.3`);
  return version;
}

function checkAmount(text: string, field: Field): void {
  if (text !== "" && !isAmount(text)) {
    field.report(`${quote(text)} is neither a whole number nor a percentage, such as 25%`);
  }
}

const isZero = (amount: string): boolean => amount === "0" || amount === "0%";

function admitStrategy(strategy: Strategy, list: GroupList, field: Field): void {
  field.at("type").enumValue(strategy.type, StrategyType, StrategyType.UNSPECIFIED);
  field.at("deletePolicy").enumValue(strategy.deletePolicy, DeletePolicy, DeletePolicy.UNSPECIFIED);
  for (const name of ["maxSurge", "maxUnavailable"] as const) checkAmount(strategy[name], field.at(name));

  if (list === "controlPlane") {
    if (!["", "0", "1"].includes(strategy.maxSurge)) field.at("maxSurge").report("is 0 or 1 for the control plane");
    for (const name of ["maxUnavailable", "deletePolicy"] as const) {
      if (strategy[name]) {
        field.at(name).report("is not for the control plane, which changes one machine at a time; remove it");
      }
    }
  } else if (isZero(strategy.maxSurge) && isZero(strategy.maxUnavailable)) {
    field.at("maxUnavailable").report("cannot be 0 while maxSurge is, as no machine could be replaced; raise one");
  }
}

function admitHealthCheck(check: HealthCheck, field: Field): void {
  if (!definesCheck(check)) return;
  if (check.unhealthyConditions.length === 0) {
    field.at("unhealthyConditions").report("needs at least one, such as {type: Ready, status: Unknown, timeout: 5m}");
  }
  for (const [index, { type, status, timeout }] of check.unhealthyConditions.entries()) {
    const item = field.at("unhealthyConditions", index);
    if (!isLabelKey(type)) item.at("type").report(`${quote(type)} is not a condition's type, such as Ready`);
    if (status === ConditionStatus.UNSPECIFIED) item.at("status").report("is required; one of True, False, Unknown");
    if (timeout === undefined || durationMs(timeout) < 0) item.at("timeout").report("is required, such as 5m");
  }

  checkAmount(check.maxUnhealthy, field.at("maxUnhealthy"));
  if (check.unhealthyRange !== "" && !parseRange(check.unhealthyRange)) {
    field.at("unhealthyRange").report('is not a rising range, such as "[1-2]"');
  }
  const startupMs = durationMs(check.startupTimeout);
  if (startupMs !== 0 && startupMs < MIN_STARTUP_TIMEOUT_MS) {
    field.at("startupTimeout").report("must be at least 30s, or 0 to turn it off");
  }
}

/** Admits the settings in which a cluster can override its class. */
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
  for (const name of DURATIONS) {
    if (durationMs(group[name]) < 0) field.at(name).report("cannot be negative");
  }
}

/** Admits the parts of a class's group that patches can change. They are admitted again for each cluster. */
export function admitSection(section: GroupClass, list: GroupList, field: Field): void {
  const { machine, profiles } = section;
  field.at("machine", "provider").refersTo(kinds.provider, machine?.provider ?? "");
  if (machine) admitMachineShape(machine, field.at("machine"));
  for (const [name, { existing }] of Object.entries(machine?.volumes ?? {})) {
    if (existing) {
      field.at("machine", "volumes", name, "existing").report("several machines cannot share it; give a size");
    }
  }

  // Zero means that the provider chooses, and memory below MIN_MEMORY has been reported above.
  const { cores = 0, memory = 0 } = machine?.constraints ?? {};
  const isTooSmall = cores === 1 || (memory >= MIN_MEMORY && memory < MIN_CONTROL_PLANE_MEMORY);
  if (list === "controlPlane" && isTooSmall) {
    field.at("machine", "constraints").report("kubeadm needs 2 cores and 1700MiB for a control plane");
  }

  field.at("profiles").requireDistinct(profiles);
  for (const [index, profile] of profiles.entries()) field.at("profiles", index).refersTo(kinds.hostProfile, profile);
  section.bootstrap = admitBootstrap(section.bootstrap, list === "controlPlane", field.at("bootstrap"));
}
