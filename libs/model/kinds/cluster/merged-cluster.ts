// Checks a cluster as it comes out of its class: with defaults, overrides and patches applied.
import { deepEqual } from "fast-equals";
import type { GroupClass, InfrastructureSpec, MachineSpec, ProviderSpec } from "../../../api/index.js";
import { kinds } from "../../../api/kinds.js";
import { entryOf } from "../../../api/labels.js";
import { messageOf } from "../../../base/errors.js";
import { quote, suggest } from "../../../base/text.js";
import type { Blueprint, WantedGroup } from "../../cluster/blueprint.js";
import { engines } from "../../cluster/engines.js";
import { unlisted } from "../../kubernetes/upgrade-path.js";
import { compareVersions, isWithinSkew, skewUnder } from "../../kubernetes/versions.js";
import { VIA_PROVIDER } from "../../machine/ingresses.js";
import type { Field } from "../../manifest/field.js";
import { checkFit } from "../../providers/fit.js";
import { capabilitiesOf } from "../../providers/index.js";
import { checkNodeSoftware } from "../../rules/addons.js";
import { admitSection, ONLY_KUBERNETES } from "../../rules/groups.js";
import { checkVersionChange, type RunningCluster, warnOfVersion } from "../../rules/running-cluster.js";
import type { World } from "../../rules/world.js";
import { checkNetwork, checkNetworkChange } from "./network.js";
import { checkStaticGroup } from "./static-groups.js";

/** Leaves out the defaults, so that a cluster goes on following those of its class. */
function checkValues(
  { classSpec: { variables } }: Blueprint,
  values: Readonly<Record<string, unknown>>,
  field: Field,
): void {
  for (const [name, value] of Object.entries(values)) {
    const schema = variables.find((variable) => variable.name === name)?.schema;
    if (schema) engines().admitValue(schema, value, field.at(name));
    else
      field.at(name).report(
        `the class declares no such variable; ${suggest(
          name,
          variables.map((variable) => variable.name),
        )}`,
      );
  }
}

function checkGroup(blueprint: Blueprint, group: WantedGroup, className: string, field: Field): void {
  const { classSpec, cluster } = blueprint;
  const { list, topology, groupClass } = group;
  if (groupClass === undefined && list !== "controlPlane") {
    const offered = (classSpec.workers?.[list] ?? []).map(({ name }) => name);
    field
      .at("class")
      .report(
        `${className} has no ${list.slice(0, -1)} named ${quote(topology.class)}; ${suggest(topology.class, offered)}`,
      );
  }
  checkValues(blueprint, topology.variables, field.at("variables"));
  const { healthCheck, strategy } = blueprint.settingsOf(group);
  if (topology.healthCheck?.enable && !healthCheck)
    field.at("healthCheck", "enable").report("neither the class nor this defines a check; add unhealthyConditions");
  if (list === "controlPlane" && strategy.maxSurge === "0" && (topology.replicas ?? 1) < 3) {
    field.at("replicas").report("must be at least 3 with maxSurge 0, which removes a machine before it adds one");
  }
  if (classSpec.controlPlane === undefined) {
    for (const name of ["version", "deferUpgrade", "holdUpgradeSequence"] as const)
      if (topology[name]) field.at(name).report(ONLY_KUBERNETES);
    if (topology.drainRules.length > 0) field.at("drainRules").report(ONLY_KUBERNETES);
  } else if (topology.version !== "" && cluster.spec.version !== "") {
    const { version } = cluster.spec;
    const fits = isWithinSkew(topology.version, version) && compareVersions(topology.version, version) <= 0;
    const problem = fits
      ? unlisted(topology.version, classSpec.versions)
      : `must be at most the cluster's ${version}, and at most ${skewUnder(version)} minors below it`;
    if (problem) field.at("version").report(problem);
  }
}

function checkAgainstClass(blueprint: Blueprint, className: string, field: Field): void {
  const { classSpec, cluster } = blueprint;
  const { spec } = cluster;
  if (classSpec.controlPlane === undefined) {
    for (const name of ["version", "controlPlane", "endpoint", "network", "holdUpgrade", "backup", "adopt"] as const)
      if (spec[name]) field.at(name).report(ONLY_KUBERNETES);
  } else {
    const problem = spec.version === "" ? "is required, such as 1.34.3" : unlisted(spec.version, classSpec.versions);
    if (problem) field.at("version").report(problem);
  }
  checkValues(blueprint, spec.variables, field.at("variables"));
  for (const { name, required, schema } of classSpec.variables) {
    if (required && !Object.hasOwn(spec.variables, name) && schema?.default === undefined)
      field.at("variables", name).report("is required by the class");
  }
  for (const group of blueprint.groups) checkGroup(blueprint, group, className, field.at(...group.path));
}

async function checkPlace(
  blueprint: Blueprint,
  place: MachineSpec & Readonly<{ before: string | undefined }>,
  field: Field,
  world: World,
): Promise<ProviderSpec | undefined> {
  const { project } = blueprint.cluster.metadata;
  const provider = (await world.find(kinds.provider, project, place.provider))?.spec;
  if (provider === undefined) return undefined;
  checkFit(place, place.zones, provider, field);

  const before = place.before && (await world.stored(kinds.provider, project, place.before))?.spec.type;
  if (before && before !== provider.type)
    field.report(
      `cannot move from a provider of type ${before} to one of type ${provider.type}; make a new group or cluster there`,
    );
  return provider;
}

function warnOfVolumeSizes(
  { cluster }: Blueprint,
  group: WantedGroup,
  template: MachineSpec,
  stored: MachineSpec | undefined,
): string[] {
  return Object.entries(template.volumes)
    .filter(([name, { size }]) => (entryOf(stored?.volumes ?? {}, name)?.size ?? size) !== size)
    .map(
      ([name]) =>
        `Cluster ${cluster.metadata.name}: only new volumes get the new size of ${name} in the group ${group.name}; ` +
        "grow those that exist at the provider",
    );
}

async function checkIngresses({ cluster }: Blueprint, provider: string, field: Field, world: World): Promise<void> {
  const { project, name } = cluster.metadata;
  for (const [at, { via, address }] of cluster.spec.ingresses.entries()) {
    const spec = via === VIA_PROVIDER ? (await world.find(kinds.provider, project, provider))?.spec : undefined;
    if (spec?.type && !capabilitiesOf(spec).hasLoadBalancers)
      field.at(at, "via").report(`Provider ${provider} is ${spec.type}, and makes no load balancers; use via: hosts`);
    for (const otherName of address === "" ? [] : await world.names(kinds.cluster, project)) {
      const other =
        world.given(kinds.cluster, project, otherName) ?? (await world.stored(kinds.cluster, project, otherName));
      if (otherName !== name && other?.spec.ingresses.some((ingress) => ingress.address === address))
        field.at(at, "address").report(`Cluster ${otherName} has it too; choose another`);
    }
  }
}

/** Returns warnings. `revision.name` is how messages speak of the class. */
export async function checkMerged(
  blueprint: Blueprint,
  running: RunningCluster | undefined,
  revision: Readonly<{ name: string; isOld: boolean }>,
  field: Field,
  world: World,
): Promise<string[]> {
  const problemsBefore = field.problemCount;
  checkAgainstClass(blueprint, revision.name, field);
  if (field.problemCount > problemsBefore) return [];

  let infrastructure: InfrastructureSpec;
  const sections = new Map<WantedGroup, GroupClass>();
  let place = field.at("class");
  try {
    infrastructure = blueprint.infrastructure();
    for (const group of blueprint.groups) {
      place = field.at(...group.path);
      sections.set(
        group,
        blueprint.sectionOf(
          group,
          group.topology.version || blueprint.cluster.spec.version,
          group.topology.replicas ?? 1,
        ),
      );
    }
  } catch (error) {
    place.report(messageOf(error));
    return [];
  }

  checkNetwork(infrastructure, field);
  const fromClass = field.at("class").quoting("as it comes out of the class, ").at("infrastructure");
  checkNodeSoftware(infrastructure, fromClass, blueprint.classSpec.infrastructure);
  await checkIngresses(blueprint, infrastructure.provider, field.at("ingresses"), world);
  if (
    infrastructure.provider !== blueprint.classSpec.infrastructure?.provider &&
    blueprint.classSpec.patches.some(({ target }) => target?.infrastructure)
  ) {
    field.at("class").refersTo(kinds.provider, infrastructure.provider);
  }
  const { adopt } = blueprint.cluster.spec;
  if (adopt !== "" && running?.machines.length && adopt !== running.cluster.spec.adopt)
    field.at("adopt").report("cannot be set on a cluster that has machines; adopt it under another name");
  const before = running?.infrastructure?.spec;
  const hasNodes = running?.machines.some(({ status }) => status.version !== "") ?? false;
  if (before) checkNetworkChange(before, infrastructure, hasNodes, field);
  const warnings = warnOfVersion(blueprint, running);
  for (const [group, section] of sections) {
    const item = field.at(...group.path);
    // What the class itself says has been checked there. But an old revision does not keep what it names from being deleted.
    if (!deepEqual(section, group.groupClass) || revision.isOld)
      admitSection(section, group.list, item.quoting("as it comes out of the class, "));
    const template = blueprint.templateOf(group, section, infrastructure);
    const stored = running?.groups.get(group.name);
    if (stored && stored.list !== group.list)
      item.at("name").report(`is one of the cluster's ${stored.list}; give this group another name`);
    warnings.push(...warnOfVolumeSizes(blueprint, group, template, stored?.record.spec.template));
    const provider = await checkPlace(
      blueprint,
      { ...template, before: stored?.record.spec.template?.provider },
      item,
      world,
    );
    if (adopt !== "" && group.list === "controlPlane" && provider && !capabilitiesOf(provider).usesExistingHosts)
      field.at("adopt").report(`needs a static provider, and ${template.provider} is ${provider.type}`);
    if (provider && capabilitiesOf(provider).usesExistingHosts)
      await checkStaticGroup(blueprint, { group, template, provider }, running, item, world);
  }
  return [...warnings, ...(running ? checkVersionChange(blueprint, running, field) : [])];
}
