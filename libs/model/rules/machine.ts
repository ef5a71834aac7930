import { deepEqual } from "fast-equals";
import { Constraints, type MachineClass } from "../../api/index.js";
import { isLabelValue } from "../../api/labels.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { checkPath } from "./host-names.js";
import { checkLabels } from "./metadata.js";

export const MIN_MEMORY = 128 * 1024 * 1024;

export const ARCHITECTURES = ["amd64", "arm64"] as const;

const MIN_DISK = 1024 * 1024;

const MAX_VOLUMES = 20;

/** A name at a provider. None starts with a dash, so no program takes it for an option. */
export function checkProviderName(text: string, field: Field): void {
  if (text !== "" && !/^\w[\w.:/-]{0,252}$/.test(text))
    field.report(`${quote(text)} is not a name: use letters, digits and _ . : / -`);
}

function admitConstraints(constraints: Constraints | undefined, field: Field): Constraints | undefined {
  if (constraints === undefined) return undefined;
  const { memory, cores, rootDisk, architecture, spaces, excludedSpaces } = constraints;
  if (memory && memory < MIN_MEMORY)
    field.at("memory").report(`${memory} bytes cannot run a host; give at least 128MiB, with its unit`);
  if (rootDisk && rootDisk < MIN_MEMORY)
    field.at("rootDisk").report(`${rootDisk} bytes cannot hold a system; give at least 128MiB, with its unit`);
  if (cores > 4096) field.at("cores").report("must be at most 4096");
  if (architecture) constraints.architecture = field.at("architecture").choose(architecture, ARCHITECTURES);
  checkProviderName(constraints.rootDiskPool, field.at("rootDiskPool"));
  for (const list of ["spaces", "excludedSpaces"] as const) {
    field.at(list).requireDistinct(constraints[list]);
    for (const [at, space] of constraints[list].entries()) field.at(list, at).requireName(space);
  }
  for (const space of spaces.filter((space) => excludedSpaces.includes(space)))
    field.at("excludedSpaces").report(`${quote(space)} is also among the spaces; remove one`);
  // Empty and absent must be one value, or writing `constraints: {}` would replace machines.
  return deepEqual(constraints, Constraints.create()) ? undefined : constraints;
}

/** What a Machine and a class's `machine` have in common, but for the provider. */
export function admitMachineShape(machine: MachineClass, field: Field): void {
  machine.constraints = admitConstraints(machine.constraints, field.at("constraints"));
  if (!isLabelValue(machine.os)) field.at("os").report(`${quote(machine.os)} is not a system, such as debian-12`);
  checkLabels(machine.hostSelector?.matchLabels ?? {}, field.at("hostSelector", "matchLabels"));
  if (Object.keys(machine.volumes).length > MAX_VOLUMES) field.at("volumes").report(`are limited to ${MAX_VOLUMES}`);
  for (const [name, { size, existing, pool, path }] of Object.entries(machine.volumes)) {
    const item = field.at("volumes", name);
    item.requireName(name);
    if (size > 0 === (existing !== "")) item.report("needs exactly one of size and existing");
    else if (size > 0 && size < MIN_DISK) item.at("size").report("must be at least 1MiB, with its unit");
    checkProviderName(existing, item.at("existing"));
    checkProviderName(pool, item.at("pool"));
    if (path !== "") checkPath(path, item.at("path"));
  }
  for (const [name, { devices }] of Object.entries(machine.instanceProfiles)) {
    field.at("instanceProfiles", name).requireName(name);
    for (const [device, { type }] of Object.entries(devices))
      if (type === "")
        field.at("instanceProfiles", name, "devices", device, "type").report("is required, such as disk");
  }
  for (const [purpose, space] of Object.entries(machine.bindings)) {
    if (field.at("bindings", purpose).requireName(space) && machine.constraints?.excludedSpaces.includes(space))
      field.at("bindings", purpose).report(`the constraints exclude the space ${space}; change one`);
  }
}
