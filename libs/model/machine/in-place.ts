// Decides which changes of a group's template its machines can take while they run, and which need new machines.
import { deepEqual } from "fast-equals";
import type { Host, Machine, MachineSpec } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels } from "../../api/labels.js";

/**
 * Returns the settings that an instance is made with, and that no agent can change. A volume's size is left out: the
 * volume would pass to the successor as it is, so replacing the machine would gain nothing.
 */
export function fixedPartOf(spec: MachineSpec | undefined): Readonly<Record<string, unknown>> {
  if (spec === undefined) return {};
  const { provider, constraints, os, placement, instanceProfiles, bindings } = spec;
  const volumes = Object.entries(spec.volumes).map(([name, { pool, path }]) => [name, { pool, path }]);
  return { provider, constraints, os, placement, instanceProfiles, bindings, volumes: Object.fromEntries(volumes) };
}

/** A machine that was made for these very zones stays, even if its provider has reported another name for its zone. */
function isInZones({ spec, status }: Whole<Machine>, { zones }: MachineSpec): boolean {
  return zones.length === 0 || zones.includes(status.zone) || deepEqual(spec.zones, zones);
}

/** Relabelling a host never takes it from its machine. Only a new selector can. */
function isSelected({ spec }: Whole<Machine>, host: Whole<Host> | undefined, { hostSelector }: MachineSpec): boolean {
  if (deepEqual(spec.hostSelector, hostSelector)) return true;
  const labels = { ...host?.metadata.labels, ...host?.spec.hiddenLabels };
  return hasLabels(labels, hostSelector?.matchLabels ?? {});
}

/** Lists the fields of a template that this machine cannot take in place. If there are none, the machine is kept. */
export function fieldsNeedingReplacement(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  template: MachineSpec,
): string[] {
  const current = fixedPartOf(machine.spec);
  const wanted = fixedPartOf(template);
  const fields = Object.keys(wanted).filter((field) => !deepEqual(current[field], wanted[field]));
  if (!isInZones(machine, template)) fields.push("zones");
  if (!isSelected(machine, host, template)) fields.push("hostSelector");
  return fields;
}

/**
 * Returns the settings that a kept machine takes from its template at once. It takes `bootstrap` and `roles` when its
 * turn comes.
 */
export function inPlacePartOf(template: MachineSpec): Pick<MachineSpec, "profiles" | "zones" | "hostSelector"> {
  const { profiles, zones, hostSelector } = template;
  return { profiles, zones, hostSelector };
}

/** Whether the hub has given the machine's present profiles to its host. */
export function hasProfilesOf({ metadata, spec }: Whole<Host>, machine: Whole<Machine>): boolean {
  return deepEqual(metadata.owner ? spec.profiles : spec.machineProfiles, machine.spec.profiles);
}
