// What oakum gives a module, and what it expects back.

import { Instance, type InstanceSpec, type OpenTofuSettings } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { GIB, MIB } from "../../../../libs/api/units.js";
import { isAddress } from "../../../../libs/base/networks.js";
import { quote, suggest } from "../../../../libs/base/text.js";
import { OPENTOFU_INPUTS } from "../../../../libs/model/providers/types/opentofu.js";

type InputName = (typeof OPENTOFU_INPUTS)[number];

/** The inputs of one machine. Those that it does not ask for are left out. */
export type Inputs = Readonly<{ [Name in InputName]?: unknown }>;

export type Variables = Readonly<Record<string, unknown>>;

/** The variables and outputs that a module declares, as `tofu show -module` prints them. */
export type ModuleInterface = Readonly<{
  variables: Readonly<Record<string, Readonly<{ required?: boolean; sensitive?: boolean }>>>;
  outputs: Readonly<Record<string, Readonly<{ sensitive?: boolean }>>>;
}>;

/** The tag by which a person finds what an interrupted run has left. */
export const MACHINE_UID_TAG = "oakum/machine-uid";

const REQUIRED_INPUTS: readonly InputName[] = ["machine_uid", "name", "user_data", "tags"];
const OUTPUTS = ["id", "addresses", "provider_id"];
const MAX_ID_LENGTH = 255;

export function inputsOf(spec: InstanceSpec): Inputs {
  const { cores = 0, memory = 0, rootDisk = 0, architecture = "" } = spec.constraints ?? {};
  const inputs: Required<Inputs> = {
    machine_uid: spec.machineUid,
    name: spec.name,
    user_data: spec.boot?.userData,
    tags: { ...spec.tags, [MACHINE_UID_TAG]: spec.machineUid },
    roles: spec.jobs,
    zone: spec.zone,
    image: spec.images[0]?.source,
    os: spec.os,
    architecture: architecture || "amd64",
    cores,
    memory_mib: Math.ceil(memory / MIB),
    root_disk_gib: Math.ceil(rootDisk / GIB),
    placement: spec.placement,
  };
  return Object.fromEntries(Object.entries(inputs).filter(([, value]) => Boolean(value)));
}

/** Returns the inputs that a machine asks for, and that the module would ignore because it does not declare them. */
export function findIgnoredInputs(inputs: Inputs, { variables }: ModuleInterface): string[] {
  const asked: InputName[] = ["zone", "image", "cores", "memory_mib", "root_disk_gib", "placement"];
  // An image has been chosen by these two, and so stands for them.
  if (inputs.image === undefined) asked.push("os");
  if (inputs.image === undefined && inputs.architecture !== "amd64") asked.push("architecture");
  return asked.filter((name) => inputs[name] !== undefined && !Object.hasOwn(variables, name));
}

/** Returns the values of the variables that the module declares. An input with no value and no default is null. */
export function valuesFor({ variables }: ModuleInterface, inputs: Inputs, own: Variables): Variables {
  const nulls = OPENTOFU_INPUTS.filter((name) => variables[name]?.required).map((name) => [name, null]);
  const values = { ...Object.fromEntries(nulls), ...own, ...inputs };
  return Object.fromEntries(Object.entries(values).filter(([name]) => Object.hasOwn(variables, name)));
}

function findVariableProblems({ variables }: ModuleInterface, settings: OpenTofuSettings): string[] {
  const declared = Object.keys(variables);
  const secrets = Object.keys(settings.secretVariables);
  const given = [...Object.keys(settings.variables), ...secrets];
  const settable = declared.filter((name) => !OPENTOFU_INPUTS.some((input) => input === name));

  const missing = REQUIRED_INPUTS.filter((name) => !declared.includes(name));
  const unknown = given.filter((name) => !declared.includes(name));
  const unset = settable.filter((name) => variables[name]?.required && !given.includes(name));
  const exposed = ["user_data", ...secrets].filter((name) => declared.includes(name) && !variables[name]?.sensitive);
  return [
    ...missing.map((name) => `it lacks the input ${name}; add \`variable "${name}" {}\``),
    ...unknown.map((name) => `it has no variable ${quote(name)}; ${suggest(name, settable)}`),
    ...unset.map((name) => `its variable ${name} has no value; set it in the Provider's variables`),
    ...exposed.map((name) => `its variable ${name} holds a secret; give it \`sensitive = true\``),
  ];
}

/** Returns each way in which the module does not fit oakum or the Provider's settings, with its remedy. */
export function findInterfaceProblems(declared: ModuleInterface, settings: OpenTofuSettings): string[] {
  const problems = findVariableProblems(declared, settings);
  if (!Object.hasOwn(declared.outputs, "id")) {
    problems.push('it lacks the output id; add `output "id"` with the id of the instance');
  }
  for (const name of OUTPUTS) {
    if (!declared.outputs[name]?.sensitive) continue;
    problems.push(`its output ${name} is shown to every viewer; remove \`sensitive = true\` from it`);
  }
  return problems;
}

function isId(value: unknown): value is string {
  return typeof value === "string" && value !== "" && value.length <= MAX_ID_LENGTH && !/\p{Cc}/u.test(value);
}

function isAddressList(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === "string" && isAddress(item));
}

/** Returns the instance that a module's outputs describe, or what is wrong with them. */
export function instanceFromOutputs(
  outputs: Variables,
  place: Pick<Instance, "machineUid" | "zone">,
): Readonly<{ instance: Instance } | { problem: string }> {
  // Proxmox numbers its machines.
  const id = typeof outputs.id === "number" ? String(outputs.id) : outputs.id;
  const providerId = entryOf(outputs, "provider_id") ?? "";
  const listed = entryOf(outputs, "addresses") ?? [];
  // Providers report an address that an instance lacks, such as a public one, as null or as an empty string.
  const addresses = Array.isArray(listed) ? listed.filter((item) => item !== null && item !== "") : listed;

  const idRule = `one line of 1 to ${MAX_ID_LENGTH} characters`;
  if (!isId(id)) return { problem: `the module's output id must be ${idRule}` };
  if (providerId !== "" && !isId(providerId)) return { problem: `the module's output provider_id must be ${idRule}` };
  if (!isAddressList(addresses)) return { problem: "the module's output addresses must be a list of IP addresses" };
  return { instance: Instance.fromPartial({ ...place, id, addresses, providerId }) };
}
