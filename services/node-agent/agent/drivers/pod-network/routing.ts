import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { readText } from "../../../../../libs/base/files.js";
import { lastLines, MissingProgramError, run, tryRun } from "../../../../../libs/base/programs.js";
import { deviceWith } from "../devices.js";
import { BRIDGE, NETWORK_NAME, ROUTE_PROTOCOL } from "./configs.js";

/** What the pod network's driver needs of the kernel's routes and interfaces. */
export interface Routing {
  /** Resolves to oakum's routes, as the next hop of each network. */
  routes(): Promise<Map<string, string>>;
  setRoute(network: string, via: string): Promise<void>;
  removeRoute(network: string): Promise<void>;
  /** Resolves to the MTU of the interface that has the address. */
  mtuAt(address: string): Promise<number | undefined>;
  /** Removes the pods' bridge, and forgets which addresses pods have had. */
  removeBridge(): Promise<void>;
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
  async setRoute(network, via) {
    const { code, stderr } = await tryRun(["ip", "route", "replace", network, "via", via, "proto", ROUTE_PROTOCOL]);
    if (code !== 0) throw new Error(`no route through ${via} (${lastLines(stderr)}); nodes must share a network`);
  },
  async removeRoute(network) {
    await run(["ip", "route", "delete", network, "proto", ROUTE_PROTOCOL]);
  },
  async mtuAt(address) {
    const device = deviceWith(address);
    if (!device) return undefined;
    return Number(await readText(`/sys/class/net/${device}/mtu`)) || undefined;
  },
  async removeBridge() {
    if (existsSync(`/sys/class/net/${BRIDGE}`)) await run(["ip", "link", "delete", BRIDGE]);
    await rm(`/var/lib/cni/networks/${NETWORK_NAME}`, { recursive: true, force: true });
  },
};
