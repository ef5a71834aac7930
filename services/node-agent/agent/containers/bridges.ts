// Puts a bridge in front of one of the host's network devices, so that containers can share the device's network.
import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import type { NewBridge } from "../../../../libs/api/index.js";
import { replaceFile } from "../../../../libs/base/files.js";
import { findProgram, run, tryRun } from "../../../../libs/base/programs.js";
import { sleep } from "../../../../libs/base/waiting.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";
import { UNIT_FOLDER } from "../drivers/host/boot-unit.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";
import { runLater } from "../drivers/host/run-later.js";
import { globalAddresses, type Link, readLinks } from "./links.js";

/** A route, as `ip -json route` prints it. */
export type KernelRoute = Readonly<{
  dst: string;
  gateway?: string;
  metric?: number;
  prefsrc?: string;
  protocol?: string;
  table?: string;
  flags?: string[];
}>;

const FOLDER = "/etc/oakum-agent/bridges";
const UNDO_PATH = "/run/oakum-bridges.undo";
/** This is longer than both probes of the hub can take. */
const REVERT_AFTER_MS = 15_000;

/**
 * A failure that must not be retried. Its cause will not go away by itself, and a retry could cut the host off again.
 */
export class BridgeRefused extends Error {}

/** Returns a value as one word of a command for `ip -batch`, and refuses a value that could be read as more. */
function safeWord(text: string | number): string {
  if (!/^[\w:][\w.:/@-]*$/.test(String(text)))
    throw new BridgeRefused(`${JSON.stringify(text)} cannot be part of a network command`);
  return String(text);
}

function routeCommand(device: string, { dst, gateway, metric, prefsrc, table, flags }: KernelRoute): string {
  const words = ["route replace", safeWord(dst)];
  for (const [name, value] of Object.entries({ via: gateway, metric, src: prefsrc, table })) {
    if (value !== undefined) words.push(name, safeWord(value));
  }
  words.push("dev", device);
  if (flags?.includes("onlink")) words.push("onlink");
  return words.join(" ");
}

/** Builds two scripts for `ip -batch`. `undo` reverses `build`, however far that has come. */
export function bridgeScripts(
  { name, device, mac }: NewBridge,
  link: Link,
  all: readonly KernelRoute[],
): Readonly<{ build: string; undo: string }> {
  const bridge = safeWord(name);
  const port = safeWord(device);
  const addresses = globalAddresses(link).map(({ local, prefixlen }) => safeWord(`${local}/${prefixlen}`));
  // Routes that lead to a gateway must come before the routes that go through it.
  const routes = all
    .filter(({ protocol }) => protocol !== "kernel")
    .sort((a, b) => Number(Boolean(a.gateway)) - Number(Boolean(b.gateway)));
  const moveTo = (target: string): string[] => [
    ...addresses.map((address) => `address replace ${address} dev ${target}${address.includes(":") ? " nodad" : ""}`),
    ...routes.map((route) => routeCommand(target, route)),
  ];
  const build = [
    `link add name ${bridge} address ${safeWord(mac)} mtu ${safeWord(link.mtu)} type bridge`,
    `link set dev ${bridge} up`,
    `link set dev ${port} master ${bridge}`,
    `address flush dev ${port} scope global`,
    ...moveTo(bridge),
  ];
  const undo = [`link delete dev ${bridge}`, ...moveTo(port)];
  return { build: `${build.join("\n")}\n`, undo: `${undo.join("\n")}\n` };
}

async function routesOf(device: string): Promise<KernelRoute[]> {
  const lists = await Promise.all(
    ["-4", "-6"].map((family) => run(["ip", "-json", family, "route", "show", "table", "all", "dev", device])),
  );
  return lists.flatMap((text): KernelRoute[] => JSON.parse(text || "[]")).filter(({ table }) => table !== "local");
}

/** The host's own network configuration knows nothing of the bridge, so a unit builds it again at each boot. */
async function installBootUnit(name: string, build: string, ip: string): Promise<void> {
  const unit = `oakum-bridge-${name}.service`;
  await mkdir(FOLDER, { recursive: true });
  await replaceFile(`${FOLDER}/${name}`, build, 0o644);
  const text = `${OWN_FILE_HEADER}[Unit]
Description=The bridge ${name}, for containers
Wants=network-online.target
After=network-online.target network.target
Before=oakum-agent.service machines.target lxd.service libvirtd.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${ip} -batch ${FOLDER}/${name}

[Install]
WantedBy=multi-user.target
`;
  await replaceFile(`${UNIT_FOLDER}/${unit}`, text, 0o644);
  await run(["systemctl", "enable", unit]);
}

/** Finds the device to put behind the bridge, and rejects if a bridge cannot safely take it over. */
async function findBridgeableLink(bridge: NewBridge): Promise<Link> {
  const link = (await readLinks()).find(({ ifname }) => ifname === bridge.device);
  if (link === undefined) throw new Error(`the device ${bridge.device} is gone`);
  if (globalAddresses(link).some(({ dynamic }) => dynamic)) {
    throw new BridgeRefused(
      `${bridge.device} gets its address by DHCP or from a router, which a bridge would lose; make one in the host's own network settings`,
    );
  }
  if (existsSync(`/sys/class/net/${bridge.name}`))
    throw new BridgeRefused(`a device named ${bridge.name} is in the way; remove it`);
  return link;
}

/**
 * Builds a bridge, and keeps it only if a new connection to the hub then succeeds. As with firewall rules, a timer that
 * outlives the agent reverts the change otherwise. `delayMs` is the time that the network needs to settle.
 */
export async function buildBridge(bridge: NewBridge, delayMs: number, probeHub: HubProbe): Promise<void> {
  const ip = findProgram("ip") ?? "ip";
  const link = await findBridgeableLink(bridge);
  if (!(await probeHub.answers()))
    throw new Error("a new bridge is kept only once the hub answers, and it cannot be reached");

  const { build, undo } = bridgeScripts(bridge, link, await routesOf(bridge.device));
  const revert = [ip, "-force", "-batch", UNDO_PATH] as const;
  await replaceFile(UNDO_PATH, undo);
  const cancelRevert = await runLater("oakum-bridge-revert", revert, REVERT_AFTER_MS + delayMs);

  const built = await tryRun([ip, "-batch", "-"], { input: build });
  if (built.code === 0) await sleep(delayMs);
  const reached = built.code === 0 && (await probeHub.answers());
  const isHubBusy = built.code === 0 && !reached && (await probeHub.accepts());
  if (!reached) await tryRun(revert);
  await cancelRevert();
  await rm(UNDO_PATH);

  if (reached) return installBootUnit(bridge.name, build, ip);
  if (isHubBusy) throw new Error("a new bridge is kept only once the hub answers, and it is too busy to");
  const cause = built.code === 0 ? "cut this host off from the hub" : `could not be built (${built.stderr.trim()})`;
  throw new BridgeRefused(`the bridge ${bridge.name} ${cause}, so ${bridge.device} is as it was`);
}
