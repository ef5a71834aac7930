import { deepEqual } from "fast-equals";
import type { Machine } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { isLabelValue } from "../../../api/labels.js";
import { CONTAINER_TYPES, isErrorValue } from "../../machine/known-values.js";
import type { Field } from "../../manifest/field.js";
import { checkFit, containerMisfits } from "../../providers/fit.js";
import { capabilitiesOf } from "../../providers/index.js";
import { checkPath } from "../../rules/host-names.js";
import { admitMachineShape, checkProviderName } from "../../rules/machine.js";
import type { World } from "../../rules/world.js";

export function admitMachine({ metadata, spec }: Whole<Machine>, field: Field): void {
  const { container } = spec;
  for (const name of ["roles", "bootstrap", "versions"] as const) {
    if (name === "roles" ? spec.roles.length > 0 : spec[name])
      field.at(name).report("is set for the machines of a Cluster; remove it, or declare a Cluster");
  }
  admitMachineShape(spec, field);
  field.at("zones").requireDistinct(spec.zones);
  field.at("profiles").requireDistinct(spec.profiles);
  for (const [at, profile] of spec.profiles.entries()) field.at("profiles", at).refersTo(kinds.hostProfile, profile);
  if (!isLabelValue(spec.distributionGroup))
    field.at("distributionGroup").report("must be up to 63 letters, digits, dots, dashes and underscores");
  if (container === undefined) {
    field.at("provider").refersTo(kinds.provider, spec.provider);
    return;
  }

  for (const name of ["provider", "zones"] as const)
    if (spec[name].length > 0) field.at(name).report("a container is where its host is; remove this");
  container.type = field.at("container", "type").choose(container.type, CONTAINER_TYPES);
  if (container.host === metadata.name) field.at("container", "host").report("must be another machine");
  else field.at("container", "host").refersTo(kinds.machine, container.host);
  const image = field.at("container", "image");
  if (container.image === "") image.report("is required");
  else if (container.type === "lxd") checkProviderName(container.image, image);
  else checkPath(container.image, image);
  for (const misfit of containerMisfits(spec, container.type)) field.report(misfit);
}

/** What depends on other resources, and on the machine as it is stored. */
export async function checkMachine({ metadata, spec }: Whole<Machine>, root: Field, world: World): Promise<void> {
  const { project, name } = metadata;
  const field = root.at("spec");
  const stored = await world.stored(kinds.machine, project, name);
  const provider = spec.container ? undefined : (await world.find(kinds.provider, project, spec.provider))?.spec;
  if (provider) checkFit(spec, spec.zones, provider, field);
  if (spec.container && (await world.find(kinds.machine, project, spec.container.host))?.spec.container)
    field.at("container", "host").report("is itself a container; choose a machine that is none");

  if (stored?.metadata.owner) {
    root.at("metadata", "name").report(`Machine ${name} belongs to a cluster; choose another name`);
  } else if (stored) {
    const hasFailed = stored.status.instanceId === "" && isErrorValue(stored.status.instance?.value);
    const fixed = (each: typeof spec): object =>
      hasFailed ? { provider: each.provider, container: { ...each.container, image: "" } } : { ...each, profiles: [] };
    if (!deepEqual(fixed(spec), fixed(stored.spec)))
      field.report(`only profiles can be changed on a machine that is started; \`oakum machine remove ${name}\` first`);
  } else if (!capabilitiesOf(provider).usesExistingHosts && (await world.stored(kinds.host, project, name))) {
    root.at("metadata", "name").report(`there is a host named ${name}; choose another name, or a static provider`);
  }
}
