// Admits the settings that a Machine and a class's `machine` have in common.

import { deepEqual } from "fast-equals";
import { Constraints, type MachineClass } from "../../api/index.js";
import { isLabelValue } from "../../api/labels.js";
import { MIB } from "../../api/units.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { checkPath } from "./host-names.js";
import { checkLabels } from "./metadata.js";

export const ARCHITECTURES = ["amd64", "arm64"] as const;
/** The least memory, and the smallest root disk. A smaller number is probably a size without its unit. */
export const MIN_MEMORY = 128 * MIB;
const MIN_VOLUME_SIZE = MIB;
const MAX_VOLUMES = 20;
const MAX_CORES = 4096;

/** Checks the name of something at a provider. It may not start with a dash, so no program takes it for an option. */
export function checkProviderName(text: string, field: Field): void {
  if (text !== "" && !/^\w[\w.:/-]{0,252}$/.test(text)) {
    field.report(`${quote(text)} is not a name: use letters, digits and _ . : / -`);
  }
}

function checkSpaces(constraints: Constraints, field: Field): void {
  for (const list of ["spaces", "excludedSpaces"] as const) {
    field.at(list).requireDistinct(constraints[list]);
    for (const [index, space] of constraints[list].entries()) field.at(list, index).requireName(space);
  }
  const inBoth = constraints.spaces.filter((space) => constraints.excludedSpaces.includes(space));
  for (const space of inBoth) field.at("excludedSpaces").report(`${quote(space)} is also among the spaces; remove one`);
}

/** Returns undefined for empty constraints. Otherwise adding `constraints: {}` to a class would replace machines. */
function admitConstraints(constraints: Constraints | undefined, field: Field): Constraints | undefined {
  if (constraints === undefined) return undefined;
  const { memory, cores, rootDisk, architecture } = constraints;
  if (memory && memory < MIN_MEMORY) {
    field.at("memory").report(`${memory} bytes cannot run a host; give at least 128MiB, with its unit`);
  }
  if (rootDisk && rootDisk < MIN_MEMORY) {
    field.at("rootDisk").report(`${rootDisk} bytes cannot hold a system; give at least 128MiB, with its unit`);
  }
  if (cores > MAX_CORES) field.at("cores").report(`must be at most ${MAX_CORES}`);
  if (architecture) constraints.architecture = field.at("architecture").choose(architecture, ARCHITECTURES);
  checkProviderName(constraints.rootDiskPool, field.at("rootDiskPool"));
  checkSpaces(constraints, field);

  return deepEqual(constraints, Constraints.create()) ? undefined : constraints;
}

function checkVolumes({ volumes }: MachineClass, field: Field): void {
  if (Object.keys(volumes).length > MAX_VOLUMES) field.report(`are limited to ${MAX_VOLUMES}`);
  for (const [name, { size, existing, pool, path }] of Object.entries(volumes)) {
    const item = field.at(name);
    item.requireName(name);

    const hasSize = size > 0;
    const isExisting = existing !== "";
    if (hasSize === isExisting) item.report("needs exactly one of size and existing");
    else if (hasSize && size < MIN_VOLUME_SIZE) item.at("size").report("must be at least 1MiB, with its unit");

    checkProviderName(existing, item.at("existing"));
    checkProviderName(pool, item.at("pool"));
    if (path !== "") checkPath(path, item.at("path"));
  }
}

function checkInstanceProfiles({ instanceProfiles }: MachineClass, field: Field): void {
  for (const [name, { devices }] of Object.entries(instanceProfiles)) {
    field.at(name).requireName(name);
    for (const [device, { type }] of Object.entries(devices)) {
      if (type === "") field.at(name, "devices", device, "type").report("is required, such as disk");
    }
  }
}

function checkBindings({ bindings, constraints }: MachineClass, field: Field): void {
  for (const [purpose, space] of Object.entries(bindings)) {
    const isValidName = field.at(purpose).requireName(space);
    if (isValidName && constraints?.excludedSpaces.includes(space)) {
      field.at(purpose).report(`the constraints exclude the space ${space}; change one`);
    }
  }
}

/** Admits everything but the provider, which a container does not have. */
export function admitMachineShape(machine: MachineClass, field: Field): void {
  machine.constraints = admitConstraints(machine.constraints, field.at("constraints"));
  if (!isLabelValue(machine.os)) field.at("os").report(`${quote(machine.os)} is not a system, such as debian-12`);
  checkLabels(machine.hostSelector?.matchLabels ?? {}, field.at("hostSelector", "matchLabels"));
  checkVolumes(machine, field.at("volumes"));
  checkInstanceProfiles(machine, field.at("instanceProfiles"));
  checkBindings(machine, field.at("bindings"));
}
