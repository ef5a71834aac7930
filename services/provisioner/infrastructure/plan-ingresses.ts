import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  MEMBER,
  READY,
  SWEPT,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type {
  BalancerReport,
  ClusterInfrastructure,
  Host,
  InfrastructureStatus,
  Ingress,
  IngressMachine,
  IngressStatus,
  Machine,
  Provider,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { groupOf } from "../../../libs/api/labels.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { digestOf } from "../../../libs/base/digest.js";
import { sortedByName } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { balancerGroupsOf, hasPartIn, VIA_PROVIDER } from "../../../libs/model/machine/ingresses.js";
import { isConnected } from "../../../libs/model/machine/spare-hosts.js";
import { balancerName } from "../graph/plan-resources.js";

export type IngressFacts = Readonly<{
  machines: readonly Whole<Machine>[];
  hostOf(machine: Whole<Machine>): Whole<Host> | undefined;
  provider: Whole<Provider> | undefined;
  now: Date;
}>;

/** `serving` and `needed` are names of machines; the latter still have connections or the address. */
type Standing = Pick<IngressStatus, "address" | "balancers" | "holders" | "revision"> &
  Readonly<{
    verdict: Verdict;
    serves(machine: IngressMachine): boolean;
    needs(machine: IngressMachine): boolean;
    idle: string[];
  }>;

const SEVERAL_HOLDERS = "SeveralHolders";
const OUT_OF_SERVICE: readonly string[] = ["Leaving", "Upgrading"] satisfies Reason[];
const namesOf = (machines: readonly IngressMachine[]): string[] => machines.map(({ name }) => name);

function isLeaving(machine: Whole<Machine>): boolean {
  return (
    machine.metadata.deletingSince !== undefined || OUT_OF_SERVICE.includes(conditionOf(machine, MEMBER)?.reason ?? "")
  );
}

/** Once it has been ready. Whether it answers now is for the health check to say, which works without oakum too. */
const isInService = (machine: Whole<Machine>): boolean =>
  machine.status.firstReadyAt !== undefined && !isLeaving(machine);

function entryFor({ address: own }: Ingress, { metadata, status: { addresses } }: Whole<Machine>): IngressMachine {
  const address =
    addresses.find((other) => other !== own && other.includes(":") === own.includes(":")) ?? addresses[0] ?? "";
  return { name: metadata.name, address, active: false };
}

function atProvider(
  infrastructure: Whole<ClusterInfrastructure>,
  ingress: Ingress,
  members: readonly IngressMachine[],
  { provider }: IngressFacts,
): Standing {
  const ensured = provider?.status.resources.find(
    ({ kind, name }) => kind === "balancer" && name === balancerName(infrastructure, ingress.name),
  );
  const serves = ({ address }: IngressMachine): boolean => ensured?.members.includes(address) === true;
  const isLoaded = ensured?.members.length === members.length && members.every(serves);
  const cause = (provider && conditionOf(provider, SWEPT)?.message) || "it is being brought up to date";
  const verdict = isLoaded
    ? conditionTrue("Serving")
    : conditionFalse("Loading", `the load balancer at Provider ${infrastructure.spec.provider}: ${cause}`);
  return {
    address: ensured?.result ?? ingress.address,
    balancers: [],
    holders: [],
    revision: "",
    idle: [],
    verdict,
    serves,
    needs: serves,
  };
}

function onHosts(
  ingress: Ingress,
  members: readonly IngressMachine[],
  before: IngressStatus | undefined,
  { machines, hostOf }: IngressFacts,
): Standing {
  const all = machines
    .filter((machine) => balancerGroupsOf(ingress).includes(groupOf(machine)) && machine.status.addresses.length > 0)
    .map((machine) => {
      const host = hostOf(machine);
      const entry = entryFor(ingress, machine);
      const report: BalancerReport | undefined =
        host && isConnected(host) ? host.status.balancers.find(({ name }) => name === ingress.name) : undefined;
      return {
        ...entry,
        machine,
        report,
        wasActive: before?.balancers.some(({ name, active }) => active && name === entry.name) === true,
      };
    });
  const reporting = all.filter(({ report }) => report);
  for (const one of all) {
    const others = reporting.filter((other) => other !== one && isInService(other.machine));
    // One that the others send nothing to, or whose firewall drops what they send, would take the address too.
    const isKnown =
      one.report &&
      others.every(({ report, address }) => report?.peers.includes(one.address) && one.report?.peers.includes(address));
    const isCutOff =
      one.report?.healthy.length === 0 && others.some(({ report, wasActive }) => wasActive && report?.healthy.length);
    one.active = isInService(one.machine) && (one.wasActive || Boolean(isKnown)) && !isCutOff;
  }
  const balancers = all.map(({ name, address, active }) => ({ name, address, active }));
  const revision = digestOf([ingress, members, balancers]).slice(0, 16);
  const holders = namesOf(reporting.filter(({ report }) => report?.holdsAddress));
  const working = reporting.filter(({ active, name }) => active || holders.includes(name));
  const behind = namesOf(working.filter(({ report }) => report?.revision !== revision));
  const serves = ({ address }: IngressMachine): boolean =>
    working.some(({ report }) => report?.healthy.includes(address));
  const failing = members.filter((member) => !serves(member));
  const troubled = reporting.find(({ report }) => report?.problem);

  function judge(): Verdict {
    if (holders.length > 1)
      return conditionFalse(
        SEVERAL_HOLDERS,
        `${listSome(holders)} all hold ${ingress.address}; let VRRP (IP protocol 112) pass between them`,
      );
    if (troubled) return conditionFalse("BalancerFailed", `${troubled.name}: ${troubled.report?.problem}`);
    if (all.length === 0) return conditionTrue("NoBalancers");
    if (behind.length > 0)
      return conditionFalse("Loading", `${listSome(behind)} must still load its members, and finish older connections`);
    if (holders.length === 0) return conditionFalse("NoHolder", `no balancer holds ${ingress.address}`);
    const check = `port ${ingress.targetPort}${ingress.healthCheckPath && ` at ${ingress.healthCheckPath}`}`;
    return failing.length > 0
      ? conditionFalse("MembersFailing", `${listSome(namesOf(failing))}: no good answer on ${check}`)
      : conditionTrue("Serving");
  }
  return {
    address: ingress.address,
    balancers,
    holders,
    revision,
    serves,
    verdict: judge(),
    idle: namesOf(all.filter(({ active, report }) => !active || !report?.revision || report.problem)),
    needs: ({ name }) => behind.length > 0 || holders.includes(name),
  };
}

/** Who each ingress sends connections to, who runs it, and which machines it lets go. */
export function planIngresses(
  infrastructure: Whole<ClusterInfrastructure>,
  given: IngressFacts,
): Pick<InfrastructureStatus, "ingresses" | "serving" | "withdrawn"> & Readonly<{ alarms: Verdict[] }> {
  const { spec, status } = infrastructure;
  const facts = {
    ...given,
    machines: sortedByName(given.machines.filter((machine) => hasPartIn(spec.ingresses, groupOf(machine)))),
  };
  const notServing: Set<string> = new Set();
  const needed: Set<string> = new Set();
  const alarms: Verdict[] = [];
  const ingresses = spec.ingresses.map((ingress): IngressStatus => {
    const before = status.ingresses.find(({ name }) => name === ingress.name);
    const members = facts.machines
      .filter((machine) => ingress.groups.includes(groupOf(machine)) && isInService(machine))
      .map((machine) => entryFor(ingress, machine));
    const { verdict, serves, needs, idle, ...rest } =
      ingress.via === VIA_PROVIDER
        ? atProvider(infrastructure, ingress, members, facts)
        : onHosts(ingress, members, before, facts);
    for (const name of [...idle, ...namesOf(members.filter((member) => !serves(member)))]) notServing.add(name);
    for (const machine of facts.machines)
      if (hasPartIn([ingress], groupOf(machine)) && needs(entryFor(ingress, machine)))
        needed.add(machine.metadata.name);
    if (verdict.reason === SEVERAL_HOLDERS && before?.conditions[0]?.reason !== SEVERAL_HOLDERS) alarms.push(verdict);
    return {
      ...rest,
      name: ingress.name,
      members,
      conditions: withConditions(before?.conditions ?? [], { [READY]: verdict }, facts.now),
    };
  });
  const named = (test: (machine: Whole<Machine>) => boolean, except: ReadonlySet<string>): string[] =>
    facts.machines.filter(test).flatMap(({ metadata: { name } }) => (except.has(name) ? [] : name));
  return { ingresses, alarms, serving: named(isInService, notServing), withdrawn: named(isLeaving, needed) };
}
