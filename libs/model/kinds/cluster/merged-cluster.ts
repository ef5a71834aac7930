// Checks a cluster as it comes out of its class: with defaults, overrides and patches applied.

import { deepEqual } from "fast-equals";
import type { GroupClass, InfrastructureSpec, MachineSpec } from "../../../api/index.js";
import { kinds } from "../../../api/kinds.js";
import { entryOf } from "../../../api/labels.js";
import { messageOf } from "../../../base/errors.js";
import type { Blueprint, WantedGroup } from "../../cluster/blueprint.js";
import { effectiveSpec } from "../../kubernetes/endpoint.js";
import { VIA_PROVIDER } from "../../machine/ingresses.js";
import type { Field } from "../../manifest/field.js";
import { checkFit } from "../../providers/fit.js";
import { capabilitiesOf, findProviderRules } from "../../providers/index.js";
import { checkNodeSoftware } from "../../rules/addons.js";
import { admitSection } from "../../rules/groups.js";
import type { RunningCluster } from "../../rules/running-cluster.js";
import type { AdmissionWorld } from "../../rules/world.js";
import { checkFitsClass } from "./fits-class.js";
import { checkNetwork, checkNetworkChange } from "./network.js";
import { checkStaticGroup } from "./static-groups.js";
import { checkVersionChange, warnOfVersion } from "./version-change.js";

/** One cluster that is being checked. `field` is its spec. */
export type ClusterCheck = Readonly<{
  blueprint: Blueprint;
  running: RunningCluster | undefined;
  /** What the messages call the class. */
  className: string;
  /** Whether the cluster is on an earlier revision of its class than the newest. */
  isOldRevision: boolean;
  field: Field;
  world: AdmissionWorld;
}>;

type PatchedClass = Readonly<{ infrastructure: InfrastructureSpec; sections: Map<WantedGroup, GroupClass> }>;

const FROM_CLASS = "as it comes out of the class, ";

/** Returns undefined if a patch fails, which it reports. */
function applyPatches({ blueprint, field }: ClusterCheck): PatchedClass | undefined {
  let place = field.at("class");
  try {
    const infrastructure = blueprint.infrastructure();
    const sections = new Map<WantedGroup, GroupClass>();
    for (const group of blueprint.groups) {
      place = field.at(...group.path);
      const { version, replicas = 1 } = group.topology;
      sections.set(group, blueprint.sectionOf(group, version || blueprint.cluster.spec.version, replicas));
    }
    return { infrastructure, sections };
  } catch (error) {
    place.report(messageOf(error));
    return undefined;
  }
}

async function checkAddressIsFree({ blueprint, world }: ClusterCheck, address: string, field: Field): Promise<void> {
  const { project, name } = blueprint.cluster.metadata;
  for (const otherName of await world.names(kinds.cluster, project)) {
    const other = await world.peek(kinds.cluster, project, otherName);
    if (otherName !== name && other?.spec.ingresses.some((ingress) => ingress.address === address)) {
      field.report(`Cluster ${otherName} has it too; choose another`);
    }
  }
}

/** Checks what the cluster asks of the Provider of its infrastructure. That Provider may be missing. */
async function checkAtProvider(check: ClusterCheck, infrastructure: InfrastructureSpec): Promise<void> {
  const { metadata, spec } = check.blueprint.cluster;
  const provider = (await check.world.find(kinds.provider, metadata.project, infrastructure.provider))?.spec;
  const rules = provider && findProviderRules(provider);
  function checkVia(via: string | undefined, remedy: string, field: Field): void {
    if (via !== VIA_PROVIDER || rules === undefined || rules.capabilities.hasLoadBalancers) return;
    const cause = `Provider ${infrastructure.provider} is ${provider?.type}, and makes no load balancers`;
    field.at("via").report(`${cause}; use ${remedy}`);
  }

  checkVia(infrastructure.endpoint?.via, "via: nodes or via: hosts", check.field.at("endpoint"));
  if (infrastructure.network) rules?.checkKubernetesNetwork?.(infrastructure, check.field);
  for (const [index, ingress] of spec.ingresses.entries()) {
    const item = check.field.at("ingresses", index);
    checkVia(ingress.via, "via: hosts", item);
    rules?.checkIngress?.(ingress, item);
    if (ingress.address !== "") await checkAddressIsFree(check, ingress.address, item.at("address"));
  }
}

async function checkInfrastructure(check: ClusterCheck, infrastructure: InfrastructureSpec): Promise<void> {
  const { classSpec } = check.blueprint;
  const { field } = check;
  checkNetwork(infrastructure, field);
  const fromClass = field.at("class").quoting(FROM_CLASS).at("infrastructure");
  checkNodeSoftware(infrastructure, fromClass, classSpec.infrastructure);
  await checkAtProvider(check, infrastructure);

  // A provider that the class itself names has been checked with the class, but a patch may have chosen another.
  const isPatched = classSpec.patches.some(({ target }) => target?.infrastructure);
  if (isPatched && infrastructure.provider !== classSpec.infrastructure?.provider) {
    field.at("class").refersTo(kinds.provider, infrastructure.provider);
  }
}

function checkAgainstRunning({ blueprint, running, field }: ClusterCheck, infrastructure: InfrastructureSpec): void {
  if (running === undefined) return;
  const { adopt } = blueprint.cluster.spec;
  if (adopt !== "" && running.machines.length > 0 && adopt !== running.cluster.spec.adopt) {
    field.at("adopt").report("cannot be set on a cluster that has machines; adopt it under another name");
  }
  // A cluster that has waited for an address from the start has nothing yet that an edit could break.
  const lacksAddress = effectiveSpec(running.infrastructure)?.endpoint?.address === "" && running.machines.length === 0;
  if (running.infrastructure && !lacksAddress) {
    const hasNodes = running.machines.some(({ status }) => status.version !== "");
    checkNetworkChange(running.infrastructure, infrastructure, hasNodes, field);
  }
}

function warnOfVolumeSizes({ blueprint, running }: ClusterCheck, group: WantedGroup, template: MachineSpec): string[] {
  const storedVolumes = running?.groups.get(group.name)?.record.spec.template?.volumes ?? {};
  const resized = Object.entries(template.volumes).filter(([name, { size }]) => {
    const stored = entryOf(storedVolumes, name);
    return stored !== undefined && stored.size !== size;
  });
  return resized.map(
    ([name]) =>
      `Cluster ${blueprint.cluster.metadata.name}: only new volumes get the new size of ${name} in the group ` +
      `${group.name}; grow those that exist at the provider`,
  );
}

async function checkGroupProvider(check: ClusterCheck, group: WantedGroup, template: MachineSpec): Promise<void> {
  const { blueprint, running, field, world } = check;
  const { metadata, spec } = blueprint.cluster;
  const item = field.at(...group.path);
  const provider = (await world.find(kinds.provider, metadata.project, template.provider))?.spec;
  if (provider === undefined) return;
  checkFit(template, template.zones, provider, item);

  const oldName = running?.groups.get(group.name)?.record.spec.template?.provider;
  const oldType = oldName && (await world.stored(kinds.provider, metadata.project, oldName))?.spec.type;
  if (oldType && oldType !== provider.type) {
    const remedy = "make a new group or cluster there";
    item.report(`cannot move from a provider of type ${oldType} to one of type ${provider.type}; ${remedy}`);
  }

  if (capabilitiesOf(provider).usesExistingHosts) {
    await checkStaticGroup(blueprint, { group, template, provider }, running, item, world);
  } else if (spec.adopt !== "" && group.list === "controlPlane") {
    field.at("adopt").report(`needs a static provider, and ${template.provider} is ${provider.type}`);
  }
}

/** Returns warnings. */
async function checkGroups(check: ClusterCheck, { infrastructure, sections }: PatchedClass): Promise<string[]> {
  const warnings: string[] = [];
  for (const [group, section] of sections) {
    const item = check.field.at(...group.path);
    // An unpatched section has been checked with the class. That of an old revision is checked again, because a
    // revision does not keep the resources that it names from being deleted.
    if (check.isOldRevision || !deepEqual(section, group.groupClass)) {
      admitSection(section, group.list, item.quoting(FROM_CLASS));
    }

    const storedList = check.running?.groups.get(group.name)?.list;
    if (storedList && storedList !== group.list) {
      item.at("name").report(`is one of the cluster's ${storedList}; give this group another name`);
    }

    const template = check.blueprint.templateOf(group, section, infrastructure);
    warnings.push(...warnOfVolumeSizes(check, group, template));
    await checkGroupProvider(check, group, template);
  }
  return warnings;
}

/** Returns warnings. */
export async function checkMerged(check: ClusterCheck): Promise<string[]> {
  const { blueprint, running, field } = check;
  const problemsBefore = field.problemCount;
  checkFitsClass(blueprint, check.className, field);
  if (field.problemCount > problemsBefore) return [];

  const patched = applyPatches(check);
  if (patched === undefined) return [];
  await checkInfrastructure(check, patched.infrastructure);
  checkAgainstRunning(check, patched.infrastructure);

  const warnings = warnOfVersion(blueprint, running);
  warnings.push(...(await checkGroups(check, patched)));
  if (running) warnings.push(...checkVersionChange(blueprint, running, field));
  return warnings;
}
