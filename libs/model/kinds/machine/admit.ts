// Admits a Machine that a manifest declares. The machines of a cluster are made by oakum, and do not pass through here.
import { deepEqual } from "fast-equals";
import type { Machine, MachineSpec } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { isLabelValue } from "../../../api/labels.js";
import { CONTAINER_TYPES, isErrorValue } from "../../machine/known-values.js";
import type { Field } from "../../manifest/field.js";
import { checkFit, containerMisfits } from "../../providers/fit.js";
import { capabilitiesOf } from "../../providers/index.js";
import { checkPath } from "../../rules/host-names.js";
import { admitMachineShape, checkProviderName } from "../../rules/machine.js";
import type { AdmissionWorld } from "../../rules/world.js";

const ONLY_IN_CLUSTERS = "is set for the machines of a Cluster; remove it, or declare a Cluster";
const NOT_FOR_CONTAINERS = "a container is where its host is; remove this";

function admitContainer({ metadata, spec }: Whole<Machine>, field: Field): void {
  const { container } = spec;
  if (container === undefined) return;
  if (spec.provider !== "") field.at("provider").report(NOT_FOR_CONTAINERS);
  if (spec.zones.length > 0) field.at("zones").report(NOT_FOR_CONTAINERS);

  container.type = field.at("container", "type").choose(container.type, CONTAINER_TYPES);
  if (container.host === metadata.name) field.at("container", "host").report("must be another machine");
  else field.at("container", "host").refersTo(kinds.machine, container.host);

  const image = field.at("container", "image");
  if (container.image === "") image.report("is required");
  else if (container.type === "lxd") checkProviderName(container.image, image);
  else checkPath(container.image, image);

  for (const misfit of containerMisfits(spec, container.type)) field.report(misfit);
}

export function admitMachine(machine: Whole<Machine>, field: Field): void {
  const { spec } = machine;
  if (spec.roles.length > 0) field.at("roles").report(ONLY_IN_CLUSTERS);
  if (spec.bootstrap) field.at("bootstrap").report(ONLY_IN_CLUSTERS);
  if (spec.versions) field.at("versions").report(ONLY_IN_CLUSTERS);

  admitMachineShape(spec, field);
  field.at("zones").requireDistinct(spec.zones);
  field.at("profiles").requireDistinct(spec.profiles);
  for (const [index, profile] of spec.profiles.entries()) {
    field.at("profiles", index).refersTo(kinds.hostProfile, profile);
  }
  if (!isLabelValue(spec.distributionGroup)) {
    field.at("distributionGroup").report("must be up to 63 letters, digits, dots, dashes and underscores");
  }

  if (spec.container === undefined) field.at("provider").refersTo(kinds.provider, spec.provider);
  admitContainer(machine, field);
}

/**
 * A machine whose instance has failed to start can change all but its place. Any other can change only its profiles.
 */
function isAllowedChange(stored: Whole<Machine>, edited: MachineSpec): boolean {
  const failedToStart = stored.status.instanceId === "" && isErrorValue(stored.status.instance?.value);
  const fixedPart = (spec: MachineSpec): object => {
    if (failedToStart) return { provider: spec.provider, container: { ...spec.container, image: "" } };
    return { ...spec, profiles: [] };
  };
  return deepEqual(fixedPart(edited), fixedPart(stored.spec));
}

/** Checks a Machine against its provider or its host, and against its stored version. */
export async function checkMachine(
  { metadata, spec }: Whole<Machine>,
  root: Field,
  world: AdmissionWorld,
): Promise<void> {
  const { project, name } = metadata;
  const field = root.at("spec");
  const provider = spec.container ? undefined : (await world.find(kinds.provider, project, spec.provider))?.spec;
  if (provider) checkFit(spec, spec.zones, provider, field);
  const host = spec.container && (await world.find(kinds.machine, project, spec.container.host));
  if (host?.spec.container) {
    field.at("container", "host").report("is itself a container; choose a machine that is none");
  }

  const stored = await world.stored(kinds.machine, project, name);
  if (stored === undefined) {
    // A new instance would enrol as a host with the machine's name.
    if (!capabilitiesOf(provider).usesExistingHosts && (await world.stored(kinds.host, project, name))) {
      root.at("metadata", "name").report(`there is a host named ${name}; choose another name, or a static provider`);
    }
  } else if (stored.metadata.owner) {
    root.at("metadata", "name").report(`Machine ${name} belongs to a cluster; choose another name`);
  } else if (!isAllowedChange(stored, spec)) {
    field.report(`only profiles can be changed on a machine that is started; \`oakum machine remove ${name}\` first`);
  }
}
