// Turns the profiles that reach one host into plain declarations, with no values, conditions or templates left.
import type { HostProfile } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { suggest } from "../../../base/text.js";
import { Field, type Findings } from "../../manifest/field.js";
import { findContradictions } from "../../profile/contradictions.js";
import { orderedEntriesOf } from "../../profile/entries.js";
import { namedDependenciesOf } from "../../profile/order.js";
import type { ValueLayer, Values } from "../../profile/values.js";
import { fieldOfEntry } from "./admit-order.js";
import { type MergeResult, mergeEntries } from "./area-rules.js";
import { byPriority, expandSlots, mergeDeclared, type OwnedProfile } from "./merge.js";
import { type RenderedProfile, type RenderInputs, renderProfile } from "./render-profile.js";

/** A problem that shows only on a host. `path` is that of a field in the named profile, and starts with `spec`. */
export type ProfileProblem = Readonly<{ profile: string; path: string; message: string }>;

export type ResolvedProfile = OwnedProfile & RenderedProfile;

export type ResolvedProfiles = Readonly<{
  values: Values;
  profiles: readonly ResolvedProfile[];
  /** The values on which profiles of equal priority disagree. */
  conflicts: readonly string[];
  problems: readonly ProfileProblem[];
}>;

export function describeProfileProblem({ profile, path, message }: ProfileProblem): string {
  return `HostProfile ${profile}, ${path}: ${message}`;
}

function ownedProfileOf({ metadata, spec }: Whole<HostProfile>): OwnedProfile {
  return { owner: metadata.name, priority: spec.priority ?? 0, spec };
}

/** A value replaces another of its name as a whole. Defaults that a layer overrides may well differ. */
function mergeValues(profiles: readonly OwnedProfile[], layers: readonly ValueLayer[]): MergeResult<Values> {
  const overrides: Values = Object.assign({}, ...layers.map(({ values }) => values));
  const defaults = byPriority(profiles).map(({ owner, priority, spec }) => {
    const inForce = Object.entries(spec.values).filter(([name]) => !Object.hasOwn(overrides, name));
    return { owner, priority, value: Object.fromEntries(inForce) };
  });
  const { value, conflicts } = mergeEntries<unknown>("value")(defaults);
  return { value: { ...value, ...overrides }, conflicts };
}

function problemAt(profile: string, id: string, name: string | undefined, message: string): ProfileProblem {
  const findings: Findings = { problems: [], mentions: [] };
  const entryField = fieldOfEntry(id, new Field(findings, 0, "spec"));
  return { profile, path: (name ? entryField.at(name) : entryField).path, message };
}

/** Finds the items of `after` and `onChange` that name nothing. An entry whose condition is false still counts. */
function findUnknownEntries(profiles: readonly ResolvedProfile[], alsoKnown: readonly string[]): ProfileProblem[] {
  const declared = profiles.flatMap(expandSlots).flatMap(({ spec }) => orderedEntriesOf(spec).map(({ id }) => id));
  const known = new Set([...declared, ...profiles.flatMap(({ skipped }) => skipped), ...alsoKnown]);
  return profiles.flatMap(({ owner, spec }) =>
    orderedEntriesOf(spec).flatMap((named) => {
      const unknown = namedDependenciesOf(named).filter((id) => !known.has(id));
      return unknown.map((id) => {
        const message = `no profile of the host declares ${id}; ${suggest(id, [...known])}`;
        return problemAt(owner, named.id, named.entry.after.includes(id) ? "after" : "onChange", message);
      });
    }),
  );
}

function findProblemsBetweenProfiles(profiles: readonly ResolvedProfile[]): ProfileProblem[] {
  return findContradictions(mergeDeclared(profiles).state).map(({ id, field, message }) => {
    const declaring = profiles.find(({ spec }) => orderedEntriesOf(spec).some((named) => named.id === id));
    return problemAt(declaring?.owner ?? "", id, field, message);
  });
}

/** Whether a profile has anything that can be at odds with another profile, other than by declaring the same entry. */
export function hasRelatedEntries({ spec }: Pick<OwnedProfile, "spec">): boolean {
  const areas = [spec.directories, spec.links, spec.downloads, spec.mounts, spec.groups, spec.commands];
  if (areas.some((entries) => Object.keys(entries).length > 0)) return true;
  return orderedEntriesOf(spec).some(({ entry }) => entry.after.length > 0);
}

/**
 * Resolves a host's profiles. `layers` come with the weakest first. `alsoKnown` has the ids of further entries that
 * `after` may name. It throws if a Secret is missing, and `loadConditionsFor` must have been called for the profiles.
 */
export function resolveProfiles(
  given: readonly Whole<HostProfile>[],
  layers: readonly ValueLayer[],
  inputs: RenderInputs,
  alsoKnown: readonly string[] = [],
): ResolvedProfiles {
  const owned = given.map(ownedProfileOf);
  const { value: values, conflicts } = mergeValues(owned, layers);
  const profiles = owned.map((profile) => ({ ...profile, ...renderProfile(profile.spec, values, inputs) }));

  const problems = profiles.flatMap(({ owner, problems }) =>
    problems.map(({ path, message }) => ({ profile: owner, path, message })),
  );
  if (problems.length === 0 && profiles.some(hasRelatedEntries)) {
    problems.push(...findUnknownEntries(profiles, alsoKnown), ...findProblemsBetweenProfiles(profiles));
  }
  return { values, profiles, conflicts, problems };
}
