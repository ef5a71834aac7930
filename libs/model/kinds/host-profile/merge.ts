// Combines the profiles that reach a host into the one state that its agent is sent.
import { HostProfileSpec, ProfileMode, type Software } from "../../../api/index.js";
import type { ProfileArea } from "../../../api/profile-areas.js";
import { compileSlots } from "../../profile/slots.js";
import type { MergeResult, SecretLookup } from "./area-rules.js";
import {
  AREA_RULES,
  type AreaWithSecrets,
  PROFILE_AREAS,
  type RulesByArea,
  type RulesByAreaWithSecrets,
} from "./areas/index.js";

/** A profile's spec, with the name by which a conflict refers to it. One that oakum derives has no `priority`. */
export type OwnedProfile = Readonly<{ owner: string; priority?: number | undefined; spec: HostProfileSpec }>;
export type MergedProfiles = Readonly<{ state: HostProfileSpec; conflicts: string[] }>;

/** Returns the profile, followed by the entries that each of its software slots stands for. */
export function expandSlots(profile: OwnedProfile): OwnedProfile[] {
  const slots = [...compileSlots(profile.spec.software)];
  return [
    profile,
    ...slots.map(([slot, spec]) => ({ ...profile, owner: `${profile.owner} (software.${slot})`, spec })),
  ];
}

function mergeArea<Area extends ProfileArea>(
  area: Area,
  profiles: readonly OwnedProfile[],
): MergeResult<HostProfileSpec[Area]> {
  const rules: RulesByArea = AREA_RULES;
  return rules[area].merge(profiles.map(({ owner, priority, spec }) => ({ owner, priority, value: spec[area] })));
}

/** The slots are kept only so that the agent can report on each. What they declare is in the areas. */
function collectSlots(profiles: readonly OwnedProfile[]): Partial<Software> | undefined {
  const slots = profiles.flatMap(({ spec }) => Object.entries(spec.software ?? {})).filter(([, slot]) => slot);
  return slots.length > 0 ? Object.fromEntries(slots) : undefined;
}

/** Puts the highest priority first. Equals keep their order, and the profiles that oakum derives come last. */
export function byPriority<T extends Readonly<{ priority?: number | undefined }>>(profiles: readonly T[]): T[] {
  const rankOf = ({ priority }: T): number => priority ?? Number.MIN_SAFE_INTEGER;
  return profiles.toSorted((a, b) => rankOf(b) - rankOf(a));
}

/** Merges profiles area by area. Two of equal priority may declare the same thing only in the same way. */
export function mergeDeclared(profiles: readonly OwnedProfile[]): MergedProfiles {
  const expanded = byPriority(profiles).flatMap(expandSlots);
  const areas = PROFILE_AREAS.map((area) => ({ area, ...mergeArea(area, expanded) }));
  const isObserved = profiles.some(({ spec }) => spec.mode === ProfileMode.OBSERVE);

  const state = HostProfileSpec.fromPartial({
    ...Object.fromEntries(areas.map(({ area, value }) => [area, value])),
    software: collectSlots(profiles.toSorted((a, b) => (a.priority ?? 0) - (b.priority ?? 0))),
    mode: isObserved ? ProfileMode.OBSERVE : ProfileMode.ENFORCE,
  });
  return { state, conflicts: areas.flatMap(({ conflicts }) => conflicts) };
}

function hasSecrets(area: ProfileArea): area is AreaWithSecrets {
  return "fillInSecrets" in AREA_RULES[area];
}

function fillInArea<Area extends AreaWithSecrets>(area: Area, state: HostProfileSpec, lookUp: SecretLookup): void {
  const rules: RulesByAreaWithSecrets = AREA_RULES;
  rules[area].fillInSecrets(state[area], lookUp);
}

/** Adds the text of every Secret that a merged state names, in place. */
export function fillInSecrets(state: HostProfileSpec, lookUp: SecretLookup): void {
  for (const area of PROFILE_AREAS.filter(hasSecrets)) fillInArea(area, state, lookUp);
}
