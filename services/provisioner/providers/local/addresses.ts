// Gives out the addresses of a lab's /24. Hosts take theirs from the bottom, and clusters' APIs from the top.
import { mkdir, rm } from "node:fs/promises";
import { readJson, replaceFile } from "../../../../libs/base/files.js";
import { run } from "../../../../libs/base/programs.js";
import type { Lab, LabNetwork } from "./lab.js";
import { freeNetworks, noFreeNetwork } from "./network.js";

/** These are .2 to .254. The machine itself has .1. */
export const USABLE_ADDRESSES = 253;

/** Resolves to the addresses of clusters' APIs, by the uid of each cluster's infrastructure. */
async function reservedAddresses(lab: Lab): Promise<Record<string, string>> {
  return (await readJson<Record<string, string>>(lab.path("reserved.json"))) ?? {};
}

/** Resolves to the addresses that neither a host nor a cluster has, lowest first. */
export async function freeAddresses(lab: Lab, { prefix }: LabNetwork): Promise<string[]> {
  const hosts = await lab.hosts();
  const reserved = await reservedAddresses(lab);
  const taken = new Set([...hosts.map(({ address }) => address), ...Object.values(reserved)]);
  const all = Array.from({ length: USABLE_ADDRESSES }, (_, index) => `${prefix}.${index + 2}`);
  return all.filter((address) => !taken.has(address));
}

/** A cluster gets its address before its first host, so the network may have to be chosen now. */
async function ensureNetworkChosen(lab: Lab, prefix: string | undefined): Promise<LabNetwork> {
  const recorded = await lab.network();
  if (recorded) return recorded;
  const [network] = await freeNetworks((...argv) => run(argv), prefix ? [prefix] : undefined);
  if (network === undefined) throw noFreeNetwork(prefix);
  await mkdir(lab.folder, { recursive: true, mode: 0o700 });
  await replaceFile(lab.path("network.json"), JSON.stringify(network));
  return network;
}

/**
 * Resolves to the address of a cluster's API, and reserves one if it has none. `prefix` is the network that the user
 * has chosen, if any.
 */
export async function reserveAddress(lab: Lab, uid: string, prefix: string | undefined): Promise<string> {
  const reserved = await reservedAddresses(lab);
  let address = reserved[uid];
  if (address === undefined) {
    const free = await freeAddresses(lab, await ensureNetworkChosen(lab, prefix));
    address = free.at(-1);
  }
  if (address === undefined) throw new Error(`all ${USABLE_ADDRESSES} addresses of the local provider are in use`);
  await replaceFile(lab.path("reserved.json"), JSON.stringify({ ...reserved, [uid]: address }));
  return address;
}

/** Frees the reserved addresses of all infrastructures but these. */
export async function keepOnlyAddresses(lab: Lab, uids: readonly string[]): Promise<void> {
  const all = Object.entries(await reservedAddresses(lab));
  const kept = all.filter(([uid]) => uids.includes(uid));
  if (kept.length === all.length) return;
  await replaceFile(lab.path("reserved.json"), JSON.stringify(Object.fromEntries(kept)));
  await forgetUnusedNetwork(lab);
}

/** Forgets the lab's network once nothing uses it, so that the next host may get another. */
export async function forgetUnusedNetwork(lab: Lab): Promise<void> {
  const users = [...(await lab.hostIds()), ...Object.keys(await reservedAddresses(lab))];
  if (users.length > 0 || (await lab.hasKeeper())) return;
  for (const name of ["network.json", "reserved.json"] as const) await rm(lab.path(name), { force: true });
}
