import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { readText } from "../../../../../libs/base/files.js";
import { lastLines, MissingProgramError, run, tryRun } from "../../../../../libs/base/programs.js";
import { deviceWith } from "../devices.js";
import { asLines, BRIDGE, NETWORK_NAME, ROUTE_PROTOCOL, routeCommand } from "./configs.js";
import { readTunnel } from "./read-tunnel.js";
import { TUNNEL, type Tunnel, type TunnelCommands } from "./tunnel.js";

/** What the pod network's driver needs of the kernel's routes and interfaces. */
export interface Routing {
  /** Resolves to oakum's routes, as the next hop of each network. */
  routes(): Promise<Map<string, string>>;
  /** With `tunnelled`, the next hop is taken to be at the other end of the tunnel. */
  setRoute(network: string, via: string, tunnelled: boolean): Promise<void>;
  removeRoute(network: string): Promise<void>;
  /** Resolves to the MTU of the interface that has the address. */
  mtuAt(address: string): Promise<number | undefined>;
  tunnel(): Promise<Tunnel | undefined>;
  changeTunnel(commands: TunnelCommands): Promise<void>;
  /** Removes the pods' bridge and the tunnel, and forgets which addresses pods have had. */
  removeDevices(): Promise<void>;
}

async function routesOf(family: string): Promise<[string, string][]> {
  try {
    const text = await run(["ip", "-json", family, "route", "show", "proto", ROUTE_PROTOCOL]);
    const routes = JSON.parse(text || "[]") as Readonly<{ dst: string; gateway?: string }>[];
    return routes.map(({ dst, gateway = "" }) => [dst, gateway]);
  } catch (error) {
    if (error instanceof MissingProgramError) return [];
    throw error;
  }
}

export const linuxRouting: Routing = {
  async routes() {
    const families = existsSync("/proc/net/if_inet6") ? ["-4", "-6"] : ["-4"];
    return new Map((await Promise.all(families.map(routesOf))).flat());
  },
  async setRoute(network, via, tunnelled) {
    const { code, stderr } = await tryRun(["ip", ...routeCommand(network, via, tunnelled)]);
    const remedy = tunnelled ? "" : "; nodes must share a network";
    if (code !== 0) throw new Error(`no route through ${via} (${lastLines(stderr)})${remedy}`);
  },
  async removeRoute(network) {
    await run(["ip", "route", "delete", network, "proto", ROUTE_PROTOCOL]);
  },
  async mtuAt(address) {
    const device = deviceWith(address);
    if (!device) return undefined;
    return Number(await readText(`/sys/class/net/${device}/mtu`)) || undefined;
  },
  tunnel: () => readTunnel(run),
  async changeTunnel(commands) {
    for (const program of ["ip", "bridge"] as const) {
      if (commands[program].length > 0) await run([program, "-batch", "-"], { input: asLines(commands[program]) });
    }
  },
  async removeDevices() {
    for (const device of [BRIDGE, TUNNEL]) {
      if (existsSync(`/sys/class/net/${device}`)) await run(["ip", "link", "delete", device]);
    }
    await rm(`/var/lib/cni/networks/${NETWORK_NAME}`, { recursive: true, force: true });
  },
};
