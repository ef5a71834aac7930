// Converts a class's patches. Each is carried over as a whole or not at all, because half of a patch could name a file
// that the other half was to make.
import { deepEqual } from "fast-equals";
import type { GroupList } from "../../libs/model/cluster/blueprint.js";
import { matchesName } from "../../libs/model/cluster/patches.js";
import { FOR_EVERY_NODE } from "./bootstrap.js";
import { carry, compact, type DraftFields } from "./draft.js";
import type { InputNode } from "./input-node.js";
import { Namer } from "./names.js";
import { convertOperation, stepsInSpec } from "./operations.js";

/** A group of the class, with its name before and after the import, and its KubeadmConfigSpec if it has one. */
export type PatchedGroup = Readonly<{ list: GroupList; oldName: string; name: string; config: InputNode | undefined }>;

const KUBEADM_TEMPLATE = /^Kubeadm(ControlPlane|Config)Template$/;

const isPatchName = (name: string): boolean => /^[A-Za-z0-9][\w.-]{0,62}$/.test(name);

const isForControlPlane = (definition: InputNode): boolean =>
  definition.at("selector.kind").value === "KubeadmControlPlaneTemplate";

function selectedBy(definition: InputNode, groups: readonly PatchedGroup[]): PatchedGroup[] {
  if (!KUBEADM_TEMPLATE.test(definition.at("selector.kind").text() ?? "")) return [];
  const places = definition.at("selector.matchResources");
  return groups.filter(({ list, oldName, config }) => {
    if (config === undefined || (list === "controlPlane") !== isForControlPlane(definition)) return false;
    if (list === "controlPlane") return places.at("controlPlane").value === true;
    const patterns = places.at(list === "pools" ? "machinePoolClass.names" : "machineDeploymentClass.names").items();
    return patterns.some((pattern) => matchesName(String(pattern.value), oldName));
  });
}

/** Finds the operation that does for joining nodes what this one does for the first node, or the other way round. */
function counterpartOf(operation: InputNode, patch: InputNode): InputNode | undefined {
  const original = operation.value as DraftFields;
  const path = String(original.path).replace(/\/(init|join)Configuration\b/, (_, which) =>
    which === "init" ? "/joinConfiguration" : "/initConfiguration",
  );
  const definitions = patch.at("definitions").items().filter(isForControlPlane);
  const operations = definitions.flatMap((definition) => definition.at("jsonPatches").items());
  return operations.find((other) => deepEqual(other.value, { ...original, path }));
}

function convertForControlPlane(operation: InputNode, patch: InputNode): DraftFields[] | string {
  const converted = convertOperation(operation, true);
  const section = stepsInSpec(operation, true)?.[0];
  if (typeof converted === "string" || (section !== "initConfiguration" && section !== "joinConfiguration")) {
    return converted;
  }
  if (counterpartOf(operation, patch)) return section === "initConfiguration" ? [] : converted;
  operation.addNote("changed", FOR_EVERY_NODE);
  return converted;
}

/** Returns the patch's fields, or why it cannot be carried. */
function convertDefinition(
  definition: InputNode,
  patch: InputNode,
  groups: readonly PatchedGroup[],
): DraftFields[] | string {
  const kind = definition.at("selector.kind").text() ?? "template of no kind";
  if (!KUBEADM_TEMPLATE.test(kind)) return `it changes a ${kind}`;
  const selected = selectedBy(definition, groups);
  if (selected.length === 0) {
    definition.leaveOut("selects none of the class's kubeadm templates");
    return [];
  }
  definition.at("selector").take();

  const isControlPlane = isForControlPlane(definition);
  const operations: DraftFields[] = [];
  for (const operation of definition.at("jsonPatches").items()) {
    const converted = isControlPlane ? convertForControlPlane(operation, patch) : convertOperation(operation, false);
    if (typeof converted === "string") return converted;
    operations.push(...converted);
  }

  const namesIn = (wanted: GroupList): string[] =>
    selected.filter(({ list }) => list === wanted).map(({ name }) => name);
  const target = isControlPlane
    ? { controlPlane: true }
    : compact({ deployments: namesIn("deployments"), pools: namesIn("pools") });
  return operations.length > 0 ? [{ target, operations }] : [];
}

function convertPatch(patch: InputNode, groups: readonly PatchedGroup[]): DraftFields[] | string {
  if (patch.at("external").exists) return "it calls an extension";
  const definitions = patch.at("definitions").items();
  const converted = definitions.map((definition) => convertDefinition(definition, patch, groups));
  const obstacle = converted.find((result) => typeof result === "string");
  if (obstacle !== undefined) return obstacle;
  if (patch.at("enabledIf").exists) return "its enabledIf is a Go template; write it again in CEL";
  const patches = converted.filter((result) => typeof result !== "string").flat();
  return patches.length > 0 || definitions.length > 0 ? patches : "it has no definitions";
}

/** Each definition becomes a patch of its own. */
export function patchesOf(list: InputNode, groups: readonly PatchedGroup[]): unknown[] {
  const wanted = list.items().map((patch) => patch.at("name").value);
  const namer = new Namer(wanted, ["inline"], isPatchName);
  return list.items().flatMap((patch) => {
    const name = patch.at("name").text() ?? "unnamed";
    const converted = convertPatch(patch, groups);
    if (typeof converted === "string") {
      patch.leaveOut(`the whole patch ${name}, as ${converted}`);
      return [];
    }
    const description = patch.at("description").text();
    return converted.map((fields, index) =>
      carry(patch, {
        name: namer.name(patch.at("name"), converted.length > 1 ? `${name}-${index + 1}` : name),
        description,
        ...fields,
      }),
    );
  });
}

/** Returns the part of a template that an operation overwrites. An item of a list counts as a whole. */
function overwrittenBy(operation: InputNode, { list, config }: PatchedGroup): InputNode | undefined {
  const steps = stepsInSpec(operation, list === "controlPlane");
  if (steps === undefined) return undefined;
  const itemDepth = steps.findIndex((step) => /^(\d+|-)$/.test(step)) + 1;
  const isInsertion = operation.at("op").value === "add" && itemDepth > 0 && itemDepth === steps.length;
  return isInsertion ? undefined : config?.descend(steps.slice(0, itemDepth || undefined));
}

/**
 * Leaves out the values that a left-out patch would always have overwritten. They never reached a node, and without the
 * patch they would.
 */
export function leaveOutOverwritten(list: InputNode, groups: readonly PatchedGroup[]): void {
  for (const patch of list.items().filter((each) => each.isLeftOut && !each.at("enabledIf").exists)) {
    for (const definition of patch.at("definitions").items()) {
      const operations = definition.at("jsonPatches").items();
      const parts = selectedBy(definition, groups).flatMap((group) =>
        operations.map((each) => overwrittenBy(each, group)),
      );
      for (const part of parts) {
        if (part?.exists)
          part.leaveOut(`only a placeholder for the patch ${patch.at("name").value}, which is left out`);
      }
    }
  }
}
