import { listSome } from "../../../../libs/base/text.js";
import { WaitError } from "../driver.js";
import type { PackageManager, PackageRequest } from "./manager.js";

/** By the name of each package to install: the installed packages that would get another version for its sake. */
export type SideEffects = ReadonlyMap<string, readonly string[]>;

/** It goes by the package lists that the host has. A request that those cannot satisfy is taken to change nothing. */
export async function sideEffectsOf(
  manager: PackageManager,
  requests: readonly PackageRequest[],
): Promise<SideEffects> {
  const effects = new Map<string, readonly string[]>();
  if (requests.length === 0) return effects;

  // One simulation takes about a second, and mostly shows that nothing else changes.
  const ofAll = await manager.simulateInstall(requests).catch(() => undefined);
  if (ofAll?.length === 0) return effects;
  for (const request of requests) {
    const own = requests.length === 1 ? ofAll : await manager.simulateInstall([request]).catch(() => undefined);
    if (own?.length) effects.set(request.name, own);
  }

  // Some packages need an upgrade only when they are installed together.
  const explained = [...effects.values()].flat();
  const joint = (ofAll ?? []).filter((name) => !explained.includes(name));
  if (joint.length === 0) return effects;
  return new Map(requests.map(({ name }) => [name, [...(effects.get(name) ?? []), ...joint]]));
}

/** The lists are fetched just before an install, which may then do more than was planned. The next plan shows that. */
export function requirePlanned(upgraded: readonly string[], planned: readonly string[]): void {
  const unplanned = upgraded.filter((name) => !planned.includes(name));
  if (unplanned.length > 0) throw new WaitError(`it also upgrades ${listSome(unplanned)}, which takes a permit`);
}
