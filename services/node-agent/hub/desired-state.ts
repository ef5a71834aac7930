import { isDeepStrictEqual } from "node:util";
import {
  Assignment,
  type ClusterMembership,
  type Host,
  type HostProfile,
  HostProfileSpec,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { entryOf, hasLabels } from "../../../libs/api/labels.js";
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sortedByName } from "../../../libs/base/order.js";
import type { MasterKey } from "../../../libs/secrets/master-key.js";
import { unsealSecretData } from "../../../libs/secrets/secret-data.js";
import { usesCluster } from "../drivers/firewall/ruleset.js";

export type Refusal = Readonly<{ reason: string; message: string }>;

/** A project's profiles and Secrets: the stored ones, or those that a plan supposes. */
export type Declarations = Readonly<{
  profiles: readonly Whole<HostProfile>[];
  sealedSecret(name: string): Buffer | undefined;
}>;

export function reaches({ metadata, spec }: Whole<HostProfile>, host: Whole<Host>): boolean {
  if (host.spec.profiles.includes(metadata.name)) return true;
  return spec.selector !== undefined && hasLabels(host.metadata.labels, spec.selector.matchLabels);
}

/** Two profiles may declare the same thing only in the same way. */
export function mergeProfiles(profiles: readonly Whole<HostProfile>[]): HostProfileSpec | Refusal {
  const conflicts: string[] = [];
  function merge<T>(what: string, part: (spec: HostProfileSpec) => Readonly<Record<string, T>>): Record<string, T> {
    const merged = new Map<string, { value: T; owner: string }>();
    for (const { metadata, spec } of sortedByName(profiles)) {
      for (const [key, value] of Object.entries(part(spec))) {
        const first = merged.get(key);
        if (first === undefined) merged.set(key, { value, owner: metadata.name });
        else if (!isDeepStrictEqual(first.value, value)) {
          conflicts.push(`the profiles ${first.owner} and ${metadata.name} disagree on the ${what} ${key}`);
        }
      }
    }
    return Object.fromEntries([...merged].map(([key, { value }]) => [key, value]));
  }

  const allow = merge("firewall rule", (spec) => spec.firewall?.allow ?? {});
  const state = HostProfileSpec.fromPartial({
    packages: merge("package", (spec) => spec.packages),
    files: merge("file", (spec) => spec.files),
    services: merge("service", (spec) => spec.services),
    firewall: profiles.some(({ spec }) => spec.firewall) ? { allow } : undefined,
  });
  return conflicts.length > 0 ? { reason: "ProfileConflict", message: `${conflicts.join("; ")}; change one` } : state;
}

function fillInSecrets(state: HostProfileSpec, project: string, declarations: Declarations, key: MasterKey): void {
  for (const file of Object.values(state.files)) {
    if (file.secret === undefined) continue;
    const { name, key: entry } = file.secret;
    const sealed = declarations.sealedSecret(name);
    file.content = sealed && entryOf(unsealSecretData(key, { project, name }, sealed), entry);
    if (file.content === undefined) throw new Error(`Secret ${name} has no entry ${entry}; add it`);
  }
}

export function assignmentFor(
  host: Whole<Host>,
  declarations: Declarations,
  membership: Whole<ClusterMembership> | undefined,
  key: MasterKey,
): Assignment | Refusal {
  const state = mergeProfiles(declarations.profiles.filter((profile) => reaches(profile, host)));
  if ("reason" in state) return state;
  try {
    fillInSecrets(state, host.metadata.project, declarations, key);
  } catch (error) {
    return { reason: "SecretUnavailable", message: messageOf(error) };
  }
  const members = usesCluster(state.firewall) ? membership : undefined;
  return Assignment.fromPartial({
    state,
    // Keyed, so that the id cannot be used to test guesses at a Secret.
    stateId: key.derive(`host state ${digestOf(state)}`),
    clusterAddresses: members?.spec.members.flatMap(({ addresses }) => addresses),
    membershipGeneration: members?.metadata.generation,
  });
}
