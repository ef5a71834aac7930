import type { MachineSet, MachineSpec, NodeVersions } from "../../../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../../../libs/api/kinds.js";
import { compareText } from "../../../../../libs/base/order.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { type Combined, combine, type Decision, NOTHING } from "../steps/decision.js";
import { nodesToAdopt } from "./adoption.js";
import { chooseNames, freeNameTest } from "./names.js";
import { chooseSpareHosts } from "./spare-hosts.js";

/** What a group's new machines are made from. */
type MachineSource = Readonly<{ facts: Facts; group: GroupFacts; set: Whole<MachineSet>; template: MachineSpec }>;

/** Returns undefined for a plain cluster. A worker joins with the kubeadm that last set up the control plane. */
function versionsForNew({ facts, group }: MachineSource): NodeVersions | undefined {
  const version = group.record?.spec.version;
  if (!version) return undefined;
  return { kubelet: version, kubeadm: group.isControlPlane ? version : (facts.kubeadmVersion ?? version) };
}

/** `adoptedOn` are the versions of a node that exists already. */
function createMachine(source: MachineSource, name: string, adoptedOn?: NodeVersions): Decision {
  const { group, set, template } = source;
  const { labels, annotations } = group.settings;
  const versions = adoptedOn ?? versionsForNew(source);
  const machine = kinds.machine.complete({
    metadata: { name, project: set.metadata.project, labels, annotations, owner: referenceTo(kinds.machineSet, set) },
    spec: { ...template, versions },
  });
  const detail = adoptedOn ? `adopted on ${adoptedOn.kubelet}` : (versions?.kubelet ?? "");
  return { createMachines: [machine], steps: [{ action: "create", kind: "Machine", name, group: group.name, detail }] };
}

/** Machines on existing hosts take their hosts' names, so the store lets only one machine have each host. */
function borrowHosts(source: MachineSource, amount: number, isFree: (name: string) => boolean): Decision {
  const { facts, group, template } = source;
  const nodes = nodesToAdopt(facts, group, isFree).slice(0, amount);
  const adoptedNames = new Set(nodes.map(({ metadata }) => metadata.name));
  const isStillFree = (name: string): boolean => isFree(name) && !adoptedNames.has(name);
  const spare = chooseSpareHosts(facts, group, template, { amount: amount - nodes.length, isFree: isStillFree });
  return combine([
    ...nodes.map(({ metadata, status }) => createMachine(source, metadata.name, status.kubernetes?.versions)),
    ...spare.names.map((name) => createMachine(source, name)),
    spare.shortage,
  ]);
}

export function createMachines(facts: Facts, group: GroupFacts, amount: number, soFar: Combined): Decision {
  const set = group.currentSet;
  const template = group.record?.spec.template;
  if (amount === 0 || set === undefined || template === undefined) return NOTHING;
  const source = { facts, group, set, template };
  const isFree = freeNameTest(facts, kinds.machine, soFar);
  if (group.usesExistingHosts) return borrowHosts(source, amount, isFree);

  // The series moves on with each machine that the set has given up, so that no name comes back.
  const seed = `${set.metadata.name}/${set.status.retired}`;
  // The provisioner may give a machine its zone before the next one is stored. `oakum plan` places machines in the order
  // of their names, so they must be created in that order to end up in the zones that it showed.
  const names = chooseNames(facts, group, { seed, amount, isFree }).sort(compareText);
  return combine(names.map((name) => createMachine(source, name)));
}
