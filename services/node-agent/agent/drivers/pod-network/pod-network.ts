import type { PodNetwork } from "../../../../../libs/api/index.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { FirewallSystem } from "../firewall/confirmed-rules.js";
import { removalOf } from "../firewall/ruleset.js";
import { unitFileSteps } from "../host/boot-unit.js";
import { ownFileSteps, ownPaths } from "../host/own-files.js";
import {
  BOOT_FILES,
  CNI_PATH,
  checkPodNetwork,
  cniConfig,
  PODS_TABLE,
  podRuleset,
  ROUTES_PATH,
  RULES_PATH,
  routeList,
} from "./configs.js";
import { keepsItsNetwork } from "./released.js";
import type { Routing } from "./routing.js";

const CNI_FILES = "pod-network-cni";
const BOOT_LISTS = "pod-network-lists";
const UNIT_FILES = "pod-network-unit";

const quietly = (steps: readonly Step[], quiet = true): Step[] => steps.map((step) => ({ ...step, quiet }));

async function routeSteps(routing: Routing, wanted: PodNetwork["routes"]): Promise<Step[]> {
  const have = await routing.routes();
  const missing = sortedEntries(wanted).filter(([target, via]) => have.get(target) !== via);
  const stray = [...have.keys()].filter((target) => !Object.hasOwn(wanted, target));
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
      apply: () => routing.setRoute(target, via),
    })),
  ];
}

/** A bridge for this node's pods, a route to every other node's, and masquerading for what leaves the cluster. */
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
    const lists = await ownFileSteps(system, BOOT_LISTS, [
      { path: RULES_PATH, content: script },
      { path: ROUTES_PATH, content: routeList(pods) },
    ]);
    // Following a new member is routine. With the list as it was, a route that differs has drifted.
    const isRoutine = lists.some(({ target }) => target === ROUTES_PATH);
    const steps = [
      ...quietly([...lists, ...(await unitFileSteps(system, UNIT_FILES, BOOT_FILES))]),
      ...(await tableSteps(script)),
      ...quietly(await routeSteps(routing, pods.routes), isRoutine),
    ];
    if (mtu === undefined) {
      const message = "no interface that is up has this address of the node; bring it back";
      return { steps, blocked: [{ target: pods.ownAddress, message }] };
    }
    // It comes last, as the node turns Ready once the runtime has seen it.
    const cni = pods.ownNetworks.length > 0 ? [{ path: CNI_PATH, content: cniConfig(pods, mtu) }] : [];
    return { steps: [...steps, ...(await ownFileSteps(system, CNI_FILES, cni))], watched: cni.map(({ path }) => path) };
  }

  async function planAbsent(routing: Routing): Promise<DriverPlan> {
    const steps = [
      ...(await ownFileSteps(system, CNI_FILES, [])),
      ...quietly(await unitFileSteps(system, UNIT_FILES, [])),
      ...(await routeSteps(routing, {})),
    ];
    // The lists go last: they show that the rest was oakum's.
    const lists = await ownFileSteps(system, BOOT_LISTS, []);
    async function apply(going: readonly Step[]): Promise<void> {
      if (await filter.listing(PODS_TABLE)) await filter.load(removalOf(PODS_TABLE));
      await routing.removeBridge();
      for (const step of lists) await step.apply(going);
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
      if (routing && pods) return planPresent(routing, pods, goal.clusterAddresses);
      const isSetUp = ownPaths(notes, BOOT_LISTS).length > 0;
      return routing && isSetUp && !(await keepsItsNetwork(system, goal)) ? planAbsent(routing) : { steps: [] };
    },
  };
}
