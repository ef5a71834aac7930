import { randomInt } from "node:crypto";
import { replaceFile } from "../../../../libs/base/files.js";
import { isInNetwork } from "../../../../libs/base/networks.js";
import { type Argv, run, tryRun } from "../../../../libs/base/programs.js";
import { pollUntil } from "../../../../libs/base/waiting.js";
import { gatewayOf, type Lab, type LabNetwork } from "./lab.js";

export const BRIDGE = "br0";
const UPLINK = "uplink";
/** The keeper is given the machine's network namespace as descriptor 3, and passes it on under the same number. */
const MACHINE_NAMESPACE = "/proc/self/fd/3";
const WITH_MACHINE = { descriptors: [3] };
const LAB_PREFIX_LENGTH = 24;
/** VPNs claim everything with two /1 routes. A route that is shorter than this is a default route in effect. */
const MIN_ROUTE_LENGTH = 8;
const RECLAIM_TIMEOUT_MS = 10_000;

/** Runs a program in the machine's network namespace, from inside the keeper's. */
function onMachine(...argv: Argv): Promise<string> {
  return run(["nsenter", `--net=${MACHINE_NAMESPACE}`, ...argv], WITH_MACHINE);
}

/** Whether a route's destination, such as `10.0.0.0/8` or one address, shares addresses with `PREFIX.0/24`. */
function overlaps(destination: string, prefix: string): boolean {
  const [address = "", length = "32"] = destination.split("/");
  if (destination === "default" || Number(length) < MIN_ROUTE_LENGTH) return false;
  const largerNetwork = `${address}/${Math.min(Number(length), LAB_PREFIX_LENGTH)}`;
  return isInNetwork(largerNetwork, `${prefix}.0`);
}

/** Returns the networks to try, range by range. Each range is gone through from a random start. */
function usualPrefixes(): string[] {
  const start = randomInt(256);
  return ["10.213", "172.29", "192.168"].flatMap((range) =>
    Array.from({ length: 256 }, (_, step) => `${range}.${(start + step) % 256}`),
  );
}

/** Resolves to the networks, of those with these prefixes, that no route of the machine covers. */
export async function freeNetworks(runOnMachine: typeof onMachine, prefixes = usualPrefixes()): Promise<LabNetwork[]> {
  const json = await runOnMachine("ip", "-json", "-4", "route", "show", "table", "all");
  const routes = JSON.parse(json) as { dst: string }[];
  return prefixes
    .filter((prefix) => !routes.some(({ dst }) => overlaps(dst, prefix)))
    .map((prefix) => ({ prefix, link: linkNameFor(prefix) }));
}

/** Returns the name of the machine's end of the link, such as `oakum213-7` for 10.213.7. */
function linkNameFor(prefix: string): string {
  const [, second, third] = prefix.split(".");
  return `oakum${second}-${third}`;
}

export function noFreeNetwork(prefix: string | undefined): Error {
  if (prefix) return new Error(`this machine already uses ${prefix}.0/24; choose another OAKUM_LOCAL_NETWORK`);
  return new Error("this machine's routes cover every private network that the hosts could use");
}

/** A link's name is unique on the machine, so making it also claims its network against other labs. */
async function claim({ link }: LabNetwork): Promise<boolean> {
  const add: Argv = ["ip", "link", "add", UPLINK, "type", "veth", "peer", "name", link, "netns", MACHINE_NAMESPACE];
  const { code, stderr } = await tryRun(add, WITH_MACHINE);
  if (code !== 0 && !stderr.includes("File exists")) throw new Error(`cannot make the link ${link}: ${stderr.trim()}`);
  return code === 0;
}

async function claimNetwork(lab: Lab, prefix: string | undefined): Promise<LabNetwork> {
  const recorded = await lab.network();
  if (recorded) {
    // The kernel takes a moment to remove the link of a keeper that was killed.
    if (await pollUntil(() => claim(recorded), RECLAIM_TIMEOUT_MS)) return recorded;
    throw new Error(`the hosts' link ${recorded.link} now belongs to something else; remove that`);
  }
  for (const network of await freeNetworks(onMachine, prefix ? [prefix] : undefined)) {
    if (!(await claim(network))) continue;
    await replaceFile(lab.path("network.json"), JSON.stringify(network));
    return network;
  }
  throw noFreeNetwork(prefix);
}

/**
 * Turns forwarding and IPv6 off on the machine's end of the link. Only forwarding is verified, as IPv6 may be absent.
 */
async function isolate(link: string): Promise<void> {
  async function setSysctl(family: string, name: string, value: string): Promise<void> {
    const path = `/proc/sys/net/${family}/conf/${link}/${name}`;
    await tryRun(["nsenter", `--net=${MACHINE_NAMESPACE}`, "tee", path], { ...WITH_MACHINE, input: value });
  }
  await setSysctl("ipv6", "disable_ipv6", "1");
  await setSysctl("ipv4", "forwarding", "0");

  const forwarding = await onMachine("cat", `/proc/sys/net/ipv4/conf/${link}/forwarding`);
  if (forwarding.trim() !== "0")
    throw new Error(`cannot turn forwarding off on ${link}, so the hosts would have a way out`);
}

/** Makes the bridge in the keeper's own namespace, and joins it to the machine by one link that forwards nothing. */
export async function connectLab(lab: Lab, prefix: string | undefined): Promise<void> {
  await run(["ip", "link", "add", BRIDGE, "up", "type", "bridge"]);
  const network = await claimNetwork(lab, prefix);
  await run(["ip", "link", "set", UPLINK, "master", BRIDGE, "up"]);
  await isolate(network.link);
  await onMachine("ip", "address", "add", `${gatewayOf(network)}/24`, "dev", network.link);
  await onMachine("ip", "link", "set", network.link, "up");
}

/** Deletes the link to the machine. It would also go with the keeper's namespace, but not at once. */
export async function disconnectLab(): Promise<void> {
  await tryRun(["ip", "link", "delete", UPLINK]);
}
