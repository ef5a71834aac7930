import type { PodNetwork } from "../../../../../libs/api/index.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FirewallSystem } from "../firewall/confirmed-rules.js";
import { removalOf } from "../firewall/ruleset.js";
import { unitFileSteps } from "../host/boot-unit.js";
import { ownFileSteps, ownPaths } from "../host/own-files.js";
import {
  bootLists,
  bootUnitFiles,
  CNI_PATH,
  checkPodNetwork,
  cniConfig,
  nextHops,
  PODS_TABLE,
  podRuleset,
  ROUTES_PATH,
  RULES_PATH,
} from "./configs.js";
import { staysNode } from "./released.js";
import type { Routing } from "./routing.js";
import { canKeep, diffTunnel, TUNNEL, type Tunnel, wantedTunnel } from "./tunnel.js";

// The driver's own files are noted under three areas, so that each group can be written and removed on its own.
const CNI_FILES = "pod-network-cni";
const BOOT_LISTS = "pod-network-lists";
const UNIT_FILES = "pod-network-unit";

function quietly(steps: readonly Step[]): Step[] {
  return steps.map((step) => ({ ...step, quiet: true }));
}

function routeSteps(routing: Routing, existing: ReadonlyMap<string, string>, pods: PodNetwork | undefined): Step[] {
  const wanted = pods ? nextHops(pods) : {};
  const missing = sortedEntries(wanted).filter(([target, via]) => existing.get(target) !== via);
  const stray = [...existing.keys()].filter((target) => !Object.hasOwn(wanted, target));
  return [
    ...stray.map((target) => ({
      action: "remove",
      target,
      detail: "no node has it",
      apply: () => routing.removeRoute(target),
    })),
    ...missing.map(([target, via]) => ({
      action: "route",
      target,
      detail: `via ${via}`,
      apply: () => routing.setRoute(target, via, pods?.tunnelled ?? false),
    })),
  ];
}

/** Returns the steps that give the node a way to the other nodes' pods. */
async function pathSteps(routing: Routing, pods: PodNetwork, tunnel: Tunnel | undefined): Promise<Step[]> {
  if (tunnel === undefined) return routeSteps(routing, await routing.routes(), pods);

  const found = await routing.tunnel();
  const commands = diffTunnel(tunnel, found);
  // A device that is made again has lost its routes.
  const routes = routeSteps(routing, canKeep(tunnel, found) ? await routing.routes() : new Map(), pods);
  if (commands.ip.length === 0 && commands.bridge.length === 0) return routes;
  const detail = found ? "the device was edited" : "the device is gone";
  return [{ action: "configure", target: TUNNEL, detail, apply: () => routing.changeTunnel(commands) }, ...routes];
}

function withoutAddress({ ownAddress }: PodNetwork, steps: Step[]): DriverPlan {
  const message = "no interface that is up has this address of the node; bring it back";
  return { steps, blocked: [{ target: ownAddress, message }] };
}

/** Keeps a bridge for this node's pods, a route to every other node's, and masquerading for what leaves the cluster. */
export function podNetworkDriver(system: FirewallSystem & Readonly<{ routing?: Routing }>): Driver {
  const { filter, notes, routing } = system;
  /** The kernel normalises what it is given, so its listing is compared with its own earlier one. */
  let loaded: Readonly<{ script: string; listing: string | undefined }> | undefined;

  async function tableSteps(script: string): Promise<Step[]> {
    const listing = await filter.listing(PODS_TABLE);
    const isNew = loaded?.script !== script;
    if (!isNew && listing === loaded?.listing) return [];
    const detail = listing === undefined ? "the table is gone" : "the table was edited";
    async function apply(): Promise<void> {
      await filter.load(script);
      loaded = { script, listing: await filter.listing(PODS_TABLE) };
    }
    return [{ action: "load", target: PODS_TABLE, detail, quiet: isNew, apply }];
  }

  async function planPresent(routing: Routing, pods: PodNetwork, members: readonly string[]): Promise<DriverPlan> {
    checkPodNetwork(pods);
    const script = podRuleset(pods, members);
    const mtu = await routing.mtuAt(pods.ownAddress);
    // The tunnel's MTU follows from that of the interface.
    if (mtu === undefined && pods.tunnelled) return withoutAddress(pods, await tableSteps(script));
    const tunnel = mtu !== undefined && pods.tunnelled ? wantedTunnel(pods, mtu) : undefined;

    const rules = { path: RULES_PATH, content: script };
    const lists = await ownFileSteps(system, BOOT_LISTS, [rules, ...bootLists(pods, tunnel)]);
    const unitSteps = await unitFileSteps(system, UNIT_FILES, bootUnitFiles(tunnel));
    const table = await tableSteps(script);
    const routes = await pathSteps(routing, pods, tunnel);

    // Following a new member is routine and makes no event. If the list is as it was, a route that differs has drifted.
    const haveMembersChanged = lists.some(({ target }) => target === ROUTES_PATH);
    const steps = [
      ...quietly(lists),
      ...quietly(unitSteps),
      ...table,
      ...(haveMembersChanged ? quietly(routes) : routes),
    ];
    if (mtu === undefined) return withoutAddress(pods, steps);

    // The CNI file comes last, because the node turns Ready once the runtime has seen it.
    const cni = pods.ownNetworks.length > 0 ? [{ path: CNI_PATH, content: cniConfig(pods, tunnel?.mtu ?? mtu) }] : [];
    return { steps: [...steps, ...(await ownFileSteps(system, CNI_FILES, cni))], watched: cni.map(({ path }) => path) };
  }

  async function planAbsent(routing: Routing): Promise<DriverPlan> {
    const steps = [
      ...(await ownFileSteps(system, CNI_FILES, [])),
      ...quietly(await unitFileSteps(system, UNIT_FILES, [])),
      ...routeSteps(routing, await routing.routes(), undefined),
    ];

    // The lists are removed last, because they show that the rest was oakum's.
    const lists = await ownFileSteps(system, BOOT_LISTS, []);
    async function apply(allowed: readonly Step[]): Promise<void> {
      if (await filter.listing(PODS_TABLE)) await filter.load(removalOf(PODS_TABLE));
      await routing.removeDevices();
      for (const step of lists) await step.apply(allowed);
      loaded = undefined;
    }
    return {
      steps: [...steps, { action: "remove", target: PODS_TABLE, detail: "the host is no node any more", apply }],
    };
  }

  return {
    area: "pod-network",
    async plan(goal): Promise<DriverPlan> {
      const pods = goal.nodeNetwork?.pods;
      if (routing === undefined) return { steps: [] };
      if (pods) return planPresent(routing, pods, goal.clusterAddresses);

      const isSetUp = ownPaths(notes, BOOT_LISTS).length > 0;
      // The pods of a released cluster still use this network, also after that cluster has been adopted again.
      if (!isSetUp || (await staysNode(system, goal))) return { steps: [] };
      return planAbsent(routing);
    },
  };
}
