import { deepEqual } from "fast-equals";
import { type File, FirewallState, HostProfileSpec, ProfileMode } from "../../api/index.js";
import { compileSlots } from "./slots.js";

export type Declared = Readonly<{ owner: string; spec: HostProfileSpec }>;
export type Merged = Readonly<{ state: HostProfileSpec; conflicts: string[] }>;

export const NEW_FILE_MODE = "0644";

/**
 * A file with no mode yields to the same file with one. Release 0.1 stored the default mode, so without this,
 * applying one of two profiles again would set it against the other.
 */
function agreedFile(a: File, b: File): File | undefined {
  const mode = a.mode || b.mode;
  const merged = { ...a, mode };
  return deepEqual(merged, { ...b, mode: b.mode || mode }) ? merged : undefined;
}

function agreedIfEqual<T>(a: T, b: T): T | undefined {
  return deepEqual(a, b) ? a : undefined;
}

/** Merges profiles and the entries that their slots compile to. Two owners may declare one thing only in the same way. */
export function mergeDeclared(profiles: readonly Declared[]): Merged {
  const parts = profiles.flatMap((profile) => [
    profile,
    ...[...compileSlots(profile.spec.software)].map(([slot, spec]) => ({
      owner: `${profile.owner} (software.${slot})`,
      spec,
    })),
  ]);
  const conflicts: string[] = [];

  function merge<T>(
    what: string,
    part: (spec: HostProfileSpec) => Readonly<Record<string, T>>,
    agreed: (a: T, b: T) => T | undefined = agreedIfEqual,
  ): Record<string, T> {
    const merged = new Map<string, { value: T; owner: string }>();
    for (const { owner, spec } of parts) {
      for (const [key, value] of Object.entries(part(spec))) {
        const first = merged.get(key);
        const both = first ? agreed(first.value, value) : value;
        if (both !== undefined) merged.set(key, { value: both, owner: first?.owner ?? owner });
        else conflicts.push(`the profiles ${first?.owner} and ${owner} disagree on the ${what} ${key}`);
      }
    }
    return Object.fromEntries([...merged].map(([key, { value }]) => [key, value]));
  }
  const setting = <K extends "swap" | "hostname" | "updates">(name: K): HostProfileSpec[K] | undefined =>
    merge("setting", (spec) => (spec[name] ? { [name]: spec[name] } : {}))[name];

  const firewalls = parts.flatMap(({ spec }) => spec.firewall ?? []);
  const isAbsent = merge<boolean>("setting", ({ firewall }) =>
    Object.fromEntries(firewall ? [["firewall.state", firewall.state === FirewallState.ABSENT]] : []),
  )["firewall.state"];
  const firewall = {
    state: isAbsent ? FirewallState.ABSENT : FirewallState.UNSPECIFIED,
    allow: merge("firewall rule", (spec) => spec.firewall?.allow ?? {}),
    closeSsh: firewalls.some(({ closeSsh }) => closeSsh),
    logDrops: firewalls.some(({ logDrops }) => logDrops),
  };
  // Kept only so that the agent can report on each slot. What they hold is in the entries.
  const slots = profiles.flatMap(({ spec }) => Object.entries(spec.software ?? {}).filter(([, slot]) => slot));
  const state = HostProfileSpec.fromPartial({
    firewall: firewalls.length > 0 ? firewall : undefined,
    repositories: merge("repository", (spec) => spec.repositories),
    packages: merge("package", (spec) => spec.packages),
    files: merge("file", (spec) => spec.files, agreedFile),
    services: merge("service", (spec) => spec.services),
    probes: merge("probe", (spec) => spec.probes),
    sysctls: merge("sysctl", (spec) => spec.sysctls),
    users: merge("user", (spec) => spec.users),
    modules: [...new Set(parts.flatMap(({ spec }) => spec.modules))].sort(),
    swap: setting("swap"),
    hostname: setting("hostname"),
    updates: setting("updates"),
    software: slots.length > 0 ? Object.fromEntries(slots) : undefined,
    mode: parts.some(({ spec }) => spec.mode === ProfileMode.OBSERVE) ? ProfileMode.OBSERVE : ProfileMode.ENFORCE,
  });
  return { state, conflicts };
}

/** Gives each file that names a Secret its text. `lookUp` throws for an entry that it lacks. */
export function fillInSecrets(state: HostProfileSpec, lookUp: (name: string, key: string) => string): void {
  for (const file of Object.values(state.files)) {
    if (file.secret) file.content = lookUp(file.secret.name, file.secret.key);
  }
}
