// Checks that a provider, or a type of container, can give a machine what it asks for.

import type { MachineClass, ProviderSpec } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { quote, suggest } from "../../base/text.js";
import type { CONTAINER_TYPES } from "../machine/known-values.js";
import type { Field } from "../manifest/field.js";
import { capabilitiesOf, findProviderRules } from "./index.js";
import type { MachineOption } from "./provider-rules.js";

const CONTAINER_OPTIONS: readonly MachineOption[] = ["cores", "memory", "spaces", "excludedSpaces", "bindings"];

const OPTIONS_BY_CONTAINER_TYPE: Record<(typeof CONTAINER_TYPES)[number], readonly MachineOption[]> = {
  nspawn: CONTAINER_OPTIONS,
  kvm: [...CONTAINER_OPTIONS, "rootDisk"],
  lxd: [...CONTAINER_OPTIONS, "rootDisk", "rootDiskPool", "instanceProfiles"],
};

function isSet(value: unknown): boolean {
  if (typeof value === "object" && value !== null) return Object.keys(value).length > 0;
  return Boolean(value);
}

function describeUnsupported(machine: MachineClass, supported: readonly string[], typeName: string): string[] {
  const { os, placement, volumes, instanceProfiles, bindings, hostSelector, constraints } = machine;
  const options = { ...constraints, os, placement, volumes, instanceProfiles, bindings, hostSelector };
  return Object.entries(options)
    .filter(([name, value]) => isSet(value) && !supported.includes(name))
    .map(([name]) => `${name} means nothing to the type ${typeName}; remove it`);
}

/** Returns a message for each thing that a container asks for and its type cannot give. */
export function containerMisfits(machine: MachineClass, containerType: string): string[] {
  const supported = entryOf(OPTIONS_BY_CONTAINER_TYPE, containerType);
  return supported ? describeUnsupported(machine, supported, `${containerType} container`) : [];
}

function providerMisfits(machine: MachineClass, provider: ProviderSpec): string[] {
  const rules = findProviderRules(provider);
  if (rules === undefined) return [];
  const misfits = [
    ...describeUnsupported(machine, rules.machineOptions, provider.type),
    ...(rules.findMachineProblems?.(machine) ?? []),
  ];
  const osProblem = rules.findOsProblem?.(machine.os);
  return osProblem ? [...misfits, osProblem] : misfits;
}

function findUnknownZones(zones: readonly string[], provider: ProviderSpec): string[] {
  const areKnownOnlyLater = provider.zones.length === 0 && capabilitiesOf(provider).discoversZones;
  return areKnownOnlyLater ? [] : zones.filter((zone) => !provider.zones.includes(zone));
}

/** Reports each option, zone and volume of a machine that its Provider cannot give. */
export function checkFit(machine: MachineClass, zones: readonly string[], provider: ProviderSpec, field: Field): void {
  for (const misfit of providerMisfits(machine, provider)) field.report(`Provider ${machine.provider}: ${misfit}`);
  for (const zone of findUnknownZones(zones, provider)) {
    field.report(`Provider ${machine.provider} has no zone ${quote(zone)}; ${suggest(zone, provider.zones)}`);
  }
  for (const [name, volume] of Object.entries(machine.volumes)) {
    const problem = findProviderRules(provider)?.findVolumeProblem?.(name, volume, provider);
    if (problem) field.report(problem);
  }
}
