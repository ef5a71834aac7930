import type { Secret } from "../../api/index.js";
import { DEFAULT_PROJECT, declaredKinds, type Entry, isKind, kinds, type Whole } from "../../api/kinds.js";
import { nearest, quote, suggest } from "../../base/text.js";
import { Pacer } from "../cluster/cost.js";
import { loadEnginesFor } from "../cluster/engines.js";
import { admitCluster } from "../kinds/cluster/admit.js";
import { bindCluster, checkFollowers } from "../kinds/cluster/class-revisions.js";
import { keepPresentSizes } from "../kinds/cluster/present-sizes.js";
import { admitClusterClass } from "../kinds/cluster-class/admit.js";
import { admitGitSource } from "../kinds/git-source/admit.js";
import { admitHook } from "../kinds/hook/admit.js";
import { admitHostProfile } from "../kinds/host-profile/admit.js";
import { admitMachine, checkMachine } from "../kinds/machine/admit.js";
import { admitProject } from "../kinds/project/admit.js";
import { admitProvider } from "../kinds/provider/admit.js";
import { admitRollout, checkRollout } from "../kinds/rollout/admit.js";
import { admitSecret } from "../kinds/secret/admit.js";
import { admitSubnet, checkSubnet } from "../kinds/subnet/admit.js";
import { Field, type Findings, isName, type Mention, type Problem } from "../manifest/field.js";
import { MAX_APPLY_RESOURCES, TOO_MANY_RESOURCES } from "../manifest/limits.js";
import { admitMetadata } from "../rules/metadata.js";
import { checkSizes } from "../rules/sizes.js";
import { entryKey, type Stored, World } from "../rules/world.js";
import { checkMachineCounts } from "./machine-counts.js";
import { checkChange } from "./stored-change.js";

export type Admission = Readonly<{
  /** Normalised copies of the input, in its order. */
  entries: Entry[];
  problems: Problem[];
  warnings: string[];
  world: World;
}>;

/**
 * What references may point to, besides the input: stored resources, nothing, or (for a first
 * check of input that a server will see next) anything.
 */
export type Surroundings = Stored | "nothing" | "anything";

function admitAlone({ kind, resource: given }: Entry, root: Field): Entry {
  const entry = { kind, resource: kind.complete({ metadata: given.metadata, spec: given.spec }) };
  if (!declaredKinds.includes(kind)) {
    root.at("kind").report(`oakum makes each ${kind.name} itself; declare a Cluster or a HostProfile instead`);
    return entry;
  }
  admitMetadata(entry, root.at("metadata"));
  const spec = root.at("spec");
  if (isKind(entry, kinds.project)) admitProject(entry.resource, spec);
  if (isKind(entry, kinds.secret)) admitSecret(entry.resource, spec);
  if (isKind(entry, kinds.provider)) admitProvider(entry.resource, spec);
  if (isKind(entry, kinds.hostProfile)) admitHostProfile(entry.resource, spec);
  if (isKind(entry, kinds.subnet)) admitSubnet(entry.resource, spec);
  if (isKind(entry, kinds.machine)) admitMachine(entry.resource, spec);
  if (isKind(entry, kinds.hook)) admitHook(entry.resource, spec);
  if (isKind(entry, kinds.clusterClass)) admitClusterClass(entry.resource, spec);
  if (isKind(entry, kinds.cluster)) admitCluster(entry.resource, spec);
  if (isKind(entry, kinds.rollout)) admitRollout(entry.resource, spec);
  if (isKind(entry, kinds.gitSource)) admitGitSource(entry.resource, spec);
  return entry;
}

async function checkMention(mention: Mention, project: string, world: World, mayDangle: boolean): Promise<void> {
  const { field, kind, name, key } = mention;
  const target = await world.find(kind, project, name);
  if (target === undefined && !mayDangle) {
    const guess = nearest(name, await world.names(kind, project));
    const where = world.hasServer ? "in this apply or stored" : "in these files";
    const remedy = world.hasServer ? "declare it" : "add it, or pass --partial if it is stored already";
    field.report(
      `no ${kind.name} named ${quote(name)} is ${where}; ${guess ? `did you mean ${quote(guess)}?` : remedy}`,
    );
  }
  const keys = key === undefined ? undefined : (target as Whole<Secret> | undefined)?.status.keys;
  if (key !== undefined && keys?.includes(key) === false) {
    field.report(`Secret ${name} has no entry ${quote(key)}; ${suggest(key, keys)}`);
  }
}

/** Fills in defaults and finds every problem of an apply. It writes nothing. */
export async function admit(
  input: readonly Entry[],
  surroundings: Surroundings,
  isFirstLook = false,
): Promise<Admission> {
  if (input.length > MAX_APPLY_RESOURCES) {
    const problems = [{ index: MAX_APPLY_RESOURCES, path: "", message: TOO_MANY_RESOURCES }];
    return { entries: [], problems, warnings: [], world: new World([], undefined) };
  }
  const findings: Findings = { problems: [], mentions: [] };
  const rootOf = (index: number): Field => new Field(findings, index);
  for (const entry of input) if (isKind(entry, kinds.clusterClass)) await loadEnginesFor(entry.resource.spec);
  const pacer = new Pacer();
  const entries: Entry[] = [];
  for (const [index, entry] of input.entries()) {
    entries.push(admitAlone(entry, rootOf(index)));
    await pacer.giveWay();
  }
  checkSizes(entries, rootOf);

  const world = new World(entries, typeof surroundings === "string" ? undefined : surroundings, isFirstLook);
  await checkMachineCounts(entries, rootOf, world);
  const warnings: string[] = [];
  // A class and a cluster are laid over each other only if each is sound by itself.
  const unsound = new Set<unknown>(findings.problems.map(({ index }) => entries[index]?.resource));
  const seen = new Set<string>();
  const reachable = ({ kind, resource }: Entry): boolean => !kind.inProject || isName(resource.metadata.project);
  for (const [index, entry] of entries.entries()) {
    const { kind, resource } = entry;
    const { project, name } = resource.metadata;
    const root = rootOf(index);
    await pacer.giveWay();
    if (!isName(name) || !reachable(entry)) continue;
    if (seen.has(entryKey(kind, resource.metadata))) {
      root.at("metadata", "name").report(`${kind.name} ${name} is declared twice; remove or rename one`);
    }
    seen.add(entryKey(kind, resource.metadata));
    if (kind.inProject && project !== DEFAULT_PROJECT) root.at("metadata", "project").refersTo(kinds.project, project);
    await checkChange(entry, root, world);
    if (unsound.has(resource)) continue;
    if (isKind(entry, kinds.cluster)) await keepPresentSizes(entry.resource, world);
    if (isKind(entry, kinds.rollout)) warnings.push(...(await checkRollout(entry.resource, root.at("spec"), world)));
    if (isKind(entry, kinds.subnet)) await checkSubnet(entry.resource, root.at("spec"), world);
    if (isKind(entry, kinds.machine)) await checkMachine(entry.resource, root, world);
    if (isKind(entry, kinds.clusterClass))
      warnings.push(...(await checkFollowers(entry.resource, root.at("spec"), world)));
    if (
      isKind(entry, kinds.cluster) &&
      !unsound.has(world.given(kinds.clusterClass, project, entry.resource.spec.class) ?? null)
    ) {
      warnings.push(...(await bindCluster(entry.resource, root.at("spec"), world)));
    }
  }
  for (const mention of findings.mentions) {
    const from = entries[mention.field.index];
    if (from === undefined || !reachable(from)) continue;
    // A Project refers to what is inside it.
    const project = mention.kind.inProject ? from.resource.metadata.project || from.resource.metadata.name : "";
    await checkMention(mention, project, world, surroundings === "anything");
    await pacer.giveWay();
  }
  return { entries, world, warnings, problems: findings.problems.sort((a, b) => a.index - b.index) };
}
