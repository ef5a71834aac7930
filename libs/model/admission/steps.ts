// The steps of admission that are the same for every kind, and the order in which each kind's own steps run.
import type { Secret } from "../../api/index.js";
import { DEFAULT_PROJECT, type Entry, type KindKey, kindKey, kinds, type Whole } from "../../api/kinds.js";
import { HIDDEN } from "../../api/redaction/hide.js";
import { nearest, quote, suggest } from "../../base/text.js";
import { Pacer } from "../cluster/cost.js";
import type { KindDefinition } from "../kinds/definition.js";
import { Field, type Findings, isName, type Mention, type Problem } from "../manifest/field.js";
import { MAX_APPLY_RESOURCES, MAX_NEW_MACHINES, TOO_MANY_RESOURCES, withCommas } from "../manifest/limits.js";
import { admitMetadata } from "../rules/metadata.js";
import { checkSizes } from "../rules/sizes.js";
import { AdmissionWorld, entryKey, type Stored } from "../rules/world.js";

export type KindDefinitions = Readonly<Partial<Record<KindKey, KindDefinition>>>;

/** What an input is admitted by. It is passed in so that the agent's bundle has only the few kinds that a host reads. */
export type AdmissionRules = Readonly<{
  definitions: KindDefinitions;
  /** Checks the resources as a whole, once nothing else is wrong with them and all that they refer to is known. */
  checkTogether?: (items: readonly ResourceInAdmission[], world: AdmissionWorld) => Promise<void>;
}>;

export type Admission = Readonly<{
  /** Normalised copies of the input, in its order. */
  entries: Entry[];
  problems: Problem[];
  warnings: string[];
  world: AdmissionWorld;
}>;

/**
 * What references may point to besides the input: stored resources, nothing, or anything. The last is for a first
 * check of input that a server will see next.
 */
export type ReferenceScope = Stored | "nothing" | "anything";

/** A copy of one resource of the input, with its rules and the field at which its problems are reported. */
export type ResourceInAdmission = Entry & Readonly<{ definition: KindDefinition | undefined; root: Field }>;

function admitByItself(item: ResourceInAdmission): void {
  const { kind, resource, definition, root } = item;
  if (definition === undefined) {
    root.at("kind").report(`oakum makes each ${kind.name} itself; declare a Cluster or a HostProfile instead`);
    return;
  }
  admitMetadata(item, root.at("metadata"));
  definition.admit(resource, root.at("spec"));
}

/** A name that is not valid has been reported already, and must not be looked up in the store. */
function hasValidProject({ kind, resource }: Entry): boolean {
  return !kind.inProject || isName(resource.metadata.project);
}

function hasValidNames(entry: Entry): boolean {
  return isName(entry.resource.metadata.name) && hasValidProject(entry);
}

async function checkNewMachineCount(items: readonly ResourceInAdmission[], world: AdmissionWorld): Promise<void> {
  let added = 0;
  for (const { resource, definition, root } of items.filter(hasValidNames)) {
    if (definition?.countNewMachines) added += await definition.countNewMachines(resource, root, world);
    if (added > MAX_NEW_MACHINES) {
      root.report(`one apply is limited to ${withCommas(MAX_NEW_MACHINES)} new machines; split it into several`);
      return;
    }
  }
}

/** Keeps a manifest that was read with a viewer's rights from replacing passwords with their placeholder. */
function reportHiddenText(value: unknown, field: Field): void {
  if (typeof value === "string" && value.includes(HIDDEN)) {
    field.report(`has ${HIDDEN} in place of its text, as a viewer sees it; have an operator get it, or write it out`);
  }
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return;
  for (const [key, item] of Object.entries(value)) {
    reportHiddenText(item, field.at(Array.isArray(value) ? Number(key) : key));
  }
}

async function checkInWorld(
  { kind, resource, definition, root }: ResourceInAdmission,
  world: AdmissionWorld,
): Promise<void> {
  const { project, name } = resource.metadata;
  if (kind.inProject && project !== DEFAULT_PROJECT) root.at("metadata", "project").refersTo(kinds.project, project);

  const stored = await world.stored(kind, project, name);
  if (stored?.metadata.deletingSince) {
    root.at("metadata", "name").report(`${kind.name} ${name} is being deleted; apply this once it is gone`);
  }
  reportHiddenText(resource.spec, root.at("spec"));

  await definition?.checkChange?.(resource, root, world);
  if (!world.invalid.has(resource)) await definition?.checkAgainstOthers?.(resource, root, world);
}

async function checkAllInWorld(
  items: readonly ResourceInAdmission[],
  world: AdmissionWorld,
  pacer: Pacer,
): Promise<void> {
  const seen = new Set<string>();
  for (const item of items.filter(hasValidNames)) {
    await pacer.giveWay();
    const { kind, resource, root } = item;
    const key = entryKey(kind, resource.metadata);
    if (seen.has(key)) {
      const message = `${kind.name} ${resource.metadata.name} is declared twice; remove or rename one`;
      root.at("metadata", "name").report(message);
    }
    seen.add(key);
    await checkInWorld(item, world);
  }
}

async function reportMissing({ field, kind, name }: Mention, project: string, world: AdmissionWorld): Promise<void> {
  const guess = nearest(name, await world.names(kind, project));
  const where = world.hasServer ? "in this apply or stored" : "in these files";
  const remedy = world.hasServer ? "declare it" : "add it, or pass --partial if it is stored already";
  const advice = guess ? `did you mean ${quote(guess)}?` : remedy;
  field.report(`no ${kind.name} named ${quote(name)} is ${where}; ${advice}`);
}

async function checkMention(
  mention: Mention,
  from: Entry,
  world: AdmissionWorld,
  scope: ReferenceScope,
): Promise<void> {
  const { field, kind, name, key } = mention;
  // A Project refers to the resources that it contains.
  const { metadata } = from.resource;
  const project = kind.inProject ? metadata.project || metadata.name : "";

  const target = await world.find(kind, project, name);
  if (target === undefined) {
    if (scope !== "anything") await reportMissing(mention, project, world);
  } else if (key !== undefined) {
    const { keys } = (target as Whole<Secret>).status;
    if (!keys.includes(key)) field.report(`Secret ${name} has no entry ${quote(key)}; ${suggest(key, keys)}`);
  }
}

/** Does what `admit` does, for the given kinds only. */
export async function admitKinds(
  { definitions, checkTogether }: AdmissionRules,
  input: readonly Entry[],
  scope: ReferenceScope,
  isFirstLook: boolean,
): Promise<Admission> {
  if (input.length > MAX_APPLY_RESOURCES) {
    const problems = [{ index: MAX_APPLY_RESOURCES, path: "", message: TOO_MANY_RESOURCES }];
    return { entries: [], problems, warnings: [], world: new AdmissionWorld([], undefined) };
  }
  for (const { kind, resource } of input) await definitions[kindKey(kind)]?.prepare?.(resource);

  const findings: Findings = { problems: [], mentions: [] };
  const pacer = new Pacer();
  const items: ResourceInAdmission[] = [];
  for (const [index, { kind, resource }] of input.entries()) {
    const item = {
      kind,
      resource: kind.complete({ metadata: resource.metadata, spec: resource.spec }),
      definition: definitions[kindKey(kind)],
      root: new Field(findings, index),
    };
    admitByItself(item);
    items.push(item);
    await pacer.giveWay();
  }
  const entries = items.map(({ kind, resource }) => ({ kind, resource }));
  checkSizes(entries, (index) => new Field(findings, index));

  const world = new AdmissionWorld(entries, typeof scope === "string" ? undefined : scope, isFirstLook);
  if (!isFirstLook) await checkNewMachineCount(items, world);
  const invalidIndexes = new Set(findings.problems.map(({ index }) => index));
  for (const { resource, root } of items) {
    if (invalidIndexes.has(root.index)) world.invalid.add(resource);
  }
  await checkAllInWorld(items, world, pacer);

  for (const mention of findings.mentions) {
    const from = entries[mention.field.index];
    if (from && hasValidProject(from)) await checkMention(mention, from, world, scope);
    await pacer.giveWay();
  }

  if (findings.problems.length === 0 && scope !== "anything") await checkTogether?.(items, world);

  const problems = findings.problems.sort((a, b) => a.index - b.index);
  return { entries, problems, warnings: world.warnings, world };
}
