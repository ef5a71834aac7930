// Answers `oakum get host NAME --effective`.
import {
  type EffectiveProfile,
  type GetRequest,
  type HostProfile,
  type HostProfileSpec,
  Origin,
} from "../../../../libs/api/index.js";
import { kinds, type Whole } from "../../../../libs/api/kinds.js";
import { HIDDEN } from "../../../../libs/api/redaction/hide.js";
import { groupBy } from "../../../../libs/base/order.js";
import { byPriority, expandSlots, type OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import { entryId, isEditedFile, orderedEntriesOf } from "../../../../libs/model/profile/entries.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { type ValueLayer, valueLayersOf } from "../../../../libs/model/profile/values.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import { getResource } from "../../../../libs/server/resources/reads.js";
import type { Store } from "../../../../libs/store/store.js";
import { type DeclaredState, declaredStateOf, secretsOf } from "../assignment/desired-state.js";
import { readStoredProject } from "./planned-project.js";

/** One source's say in one part. Of the claims to a part, those of the highest rank count. */
type Claim = Readonly<{ part: string; source: string; rank: number | "skipped" }>;

function partsOf(spec: HostProfileSpec): string[] {
  const named = {
    repository: spec.repositories,
    sysctl: spec.sysctls,
    probe: spec.probes,
    "firewall rule": spec.firewall?.allow ?? {},
  };
  const settings = (["swap", "hostname", "updates"] as const).filter((name) => spec[name]);
  // The blocks and lines of one file can come from several profiles.
  const edits = Object.entries(spec.files).flatMap(([path, { blocks, lines }]) => [
    ...Object.keys(blocks).map((name) => `file ${path}, block ${name}`),
    ...Object.keys(lines).map((name) => `file ${path}, line ${name}`),
  ]);
  const wholeEntries = orderedEntriesOf(spec).filter(({ entry }) => !("blocks" in entry && isEditedFile(entry)));
  return [
    ...wholeEntries.map(({ id }) => id),
    ...edits,
    ...Object.entries(named).flatMap(([noun, entries]) => Object.keys(entries).map((key) => entryId(noun, key))),
    ...spec.modules.map((name) => entryId("module", name)),
    ...settings,
  ];
}

function sourceOf({ owner, priority }: OwnedProfile): string {
  return priority === undefined ? owner : `HostProfile ${owner}`;
}

function claimsToEntries({ declared, resolved }: DeclaredState): Claim[] {
  const inForce = byPriority(declared)
    .flatMap(expandSlots)
    .flatMap((profile) =>
      partsOf(profile.spec).map((part) => ({ part, source: sourceOf(profile), rank: profile.priority ?? 0 })),
    );
  const skipped = resolved.profiles.flatMap((profile) =>
    profile.skipped.map((part): Claim => ({ part, source: sourceOf(profile), rank: "skipped" })),
  );
  return [...inForce, ...skipped];
}

function claimsToValues(profiles: readonly Whole<HostProfile>[], layers: readonly ValueLayer[]): Claim[] {
  const aboveProfiles = Math.max(0, ...profiles.map(({ spec }) => spec.priority ?? 0)) + 1;
  const sources = [
    ...profiles.map(({ metadata, spec }) => ({
      source: `HostProfile ${metadata.name}`,
      rank: spec.priority ?? 0,
      values: spec.values,
    })),
    ...layers.map(({ owner, values }, index) => ({ source: owner, rank: aboveProfiles + index, values })),
  ];
  return sources.flatMap(({ source, rank, values }) =>
    Object.keys(values).map((name) => ({ part: entryId("value", name), source, rank })),
  );
}

function originsOf(claims: readonly Claim[]): Origin[] {
  return [...groupBy(claims, ({ part }) => part)].map(([part, rivals]) => {
    const highest = Math.max(...rivals.flatMap(({ rank }) => (rank === "skipped" ? [] : rank)));
    const sourcesWhere = (test: (rank: Claim["rank"]) => boolean): string[] =>
      rivals.filter(({ rank }) => test(rank)).map(({ source }) => source);
    return Origin.fromPartial({
      part,
      from: sourcesWhere((rank) => rank === highest),
      overrides: sourcesWhere((rank) => rank !== highest && rank !== "skipped"),
      skipped: sourcesWhere((rank) => rank === "skipped"),
    });
  });
}

/** Hides, in place, every text that a Secret can have gone into. */
function hideSecrets({ files, commands, debconf }: HostProfileSpec): void {
  for (const file of Object.values(files).filter(({ usesSecret }) => usesSecret)) {
    for (const holder of [file, ...Object.values(file.blocks), ...Object.values(file.lines)]) {
      if (holder.content !== undefined) holder.content = HIDDEN;
    }
  }
  for (const command of Object.values(commands).filter(({ usesSecret }) => usesSecret)) {
    command.input &&= HIDDEN;
    for (const name of Object.keys(command.environment)) command.environment[name] = HIDDEN;
  }
  for (const answer of Object.values(debconf)) if (answer.type === "password") answer.value = HIDDEN;
}

export async function effectiveProfile(request: GetRequest, store: Store, keyring: Keyring): Promise<EffectiveProfile> {
  const host = await getResource(store, kinds.host, request);
  const { project } = host.metadata;
  const { declarations, membershipOf } = await readStoredProject(project, store);
  const declared = declaredStateOf(host, declarations, membershipOf(host), secretsOf(project, declarations, keyring));
  const { state, resolved, refusal } = declared;
  hideSecrets(state);

  const profiles = declarations.profiles.filter((profile) => reaches(profile, host));
  const layers = valueLayersOf(host, declarations.project, declarations.clusterOf(host));
  const origins = originsOf([...claimsToValues(profiles, layers), ...claimsToEntries(declared)]);
  return { spec: state, values: resolved.values, origins, problems: refusal ? [refusal.message] : [] };
}
