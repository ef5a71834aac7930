import { deepEqual } from "fast-equals";
import {
  API_ADDRESS_HELD,
  conditionFalse,
  conditionTrue,
  isCurrent,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../../libs/api/conditions.js";
import type {
  Cluster,
  ClusterMembership,
  ClusterMembershipSpec,
  ClusterMembershipStatus,
  Host,
} from "../../../../libs/api/index.js";
import { type AnyResource, keyOf, kinds, referenceTo, type Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { listSome } from "../../../../libs/base/text.js";
import { BY_BUSY_KEYS, Controller, type Requeue } from "../../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../../libs/controller/indexes.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { apiPortOf, effectiveSpec, isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import type { Write } from "../../../../libs/store/writes.js";
import { create, update, updateStatus } from "../../../../libs/store/writes.js";
import { usesCluster } from "../../shared/firewall-rules.js";
import type { Sessions } from "../streams/sessions.js";
import { AddressAlarms } from "./membership-alarms.js";
import type { MembershipFacts, PlannedMember } from "./membership-facts.js";
import { judgeNodeBalancers } from "./node-balancers.js";
import { judgeApiAddress } from "./plan-api-address.js";
import { planMembers } from "./plan-members.js";
import { planNewcomers } from "./plan-newcomers.js";

/**
 * Every member has to load each new list, so a list is held back for this long while more machines are on their way.
 */
const GATHER_MS = 5_000;
const WAKE_MARGIN_MS = 10;

/** Only such a change may be held back. A removal must not wait, and a node cannot join until it is on the list. */
function onlyAddsPlainHosts(before: ClusterMembershipSpec, { members }: ClusterMembershipSpec): boolean {
  const byName = new Map(members.map((member) => [member.name, member]));
  return (
    members.every(({ node }) => !node) && before.members.every((member) => deepEqual(member, byName.get(member.name)))
  );
}

/**
 * Keeps one list of members for each cluster. Hosts get it over their streams and confirm it there,
 * so a new member costs a few writes, however large the cluster is.
 */
export function membershipController(term: Term, sessions: Sessions): Controller {
  const { cache, log } = term;
  const machinesOf = cache.index(kinds.machine, byCluster);
  const controlPlaneOf = cache.index(kinds.controlPlane, byCluster);
  const alarms = new AddressAlarms();
  const gatheringSinceMs = new Map<string, number>();
  const profilesIn = cache.index(kinds.hostProfile, byProject);

  function hasLoaded(host: Whole<Host>, { metadata }: Whole<ClusterMembership>): boolean {
    return sessions.get(keyOf(host.metadata))?.report?.membershipGeneration === metadata.generation;
  }

  /** Finds the hosts that need the list of members and have not loaded its current generation. */
  function hostsBehind(membership: Whole<ClusterMembership>, members: readonly PlannedMember[]): Whole<Host>[] {
    const profilesWithList = profilesIn(membership.metadata.project).filter(({ spec }) => usesCluster(spec.firewall));
    return members.flatMap(({ host, entry }) => {
      if (host === undefined || hasLoaded(host, membership)) return [];
      const needsList = entry.node !== undefined || profilesWithList.some((profile) => reaches(profile, host));
      return needsList ? [host] : [];
    });
  }

  async function storeList(
    membership: Whole<ClusterMembership>,
    spec: ClusterMembershipSpec,
    facts: MembershipFacts,
  ): Promise<Requeue> {
    const key = keyOf(membership.metadata);
    const isGrowing = facts.machines.some((machine) => !machine.status.failure && !facts.hostOf(machine));
    const sinceMs = gatheringSinceMs.get(key) ?? performance.now();
    const afterMs = sinceMs + GATHER_MS - performance.now();
    if (isGrowing && afterMs > 0 && onlyAddsPlainHosts(membership.spec, spec)) {
      gatheringSinceMs.set(key, sinceMs);
      return { afterMs };
    }
    gatheringSinceMs.delete(key);
    await term.commit({ writes: [update(kinds.clusterMembership, membership, { spec })] });
    return undefined;
  }

  /** `addressVerdict` is absent for a cluster whose hosts neither hold the API's address nor balance it. */
  function statusOf(
    membership: Whole<ClusterMembership>,
    members: readonly PlannedMember[],
    { infrastructure }: MembershipFacts,
  ): Readonly<{ status: ClusterMembershipStatus; addressVerdict: Verdict | undefined }> {
    const { metadata, spec, status: before } = membership;
    const spread = judgeSpread(membership, members);
    const { verdict: heldVerdict, holders } = judgeApiAddress(members, spec, infrastructure);
    const { endpoint } = infrastructure ?? {};
    const addressVerdict = isBalancedByNodes(endpoint) ? judgeNodeBalancers(members, apiPortOf(endpoint)) : heldVerdict;
    const verdicts = {
      ...(spread && { [READY]: spread }),
      ...(addressVerdict && { [API_ADDRESS_HELD]: addressVerdict }),
    };
    const conditions = before.conditions.filter(({ type }) => addressVerdict || type !== API_ADDRESS_HELD);

    const canMove = spec.members.filter(({ node }) => node?.mayHoldApiAddress).length > 1;
    const hasMoved = canMove && !deepEqual(holders, before.apiAddressHolders);
    const status = {
      conditions: withConditions(conditions, verdicts, new Date()),
      observedGeneration: metadata.generation,
      apiAddressHolders: holders,
      apiAddressMovedAt: hasMoved ? new Date() : before.apiAddressMovedAt,
      newcomers: planNewcomers(members, spec, infrastructure, before.newcomers, (host) => hasLoaded(host, membership)),
    };
    return { status, addressVerdict };
  }

  async function storeStatus(
    cluster: Whole<Cluster>,
    membership: Whole<ClusterMembership>,
    members: readonly PlannedMember[],
    facts: MembershipFacts,
  ): Promise<Requeue> {
    const key = keyOf(cluster.metadata);
    const { status, addressVerdict } = statusOf(membership, members, facts);
    const write = (): Write => updateStatus(kinds.clusterMembership, membership, status);
    const alarmInMs = alarms.update(key, addressVerdict, Date.now());

    if (addressVerdict && alarmInMs !== undefined && alarmInMs <= 0) {
      const { reason, message } = addressVerdict;
      const event = { subject: referenceTo(kinds.cluster, cluster), reason, message, warning: true };
      await term.commit({ writes: [write()], events: [event] });
      alarms.markReported(key);
      return undefined;
    }
    if (!deepEqual(status, membership.status)) await term.commit({ writes: [write()] });
    return alarmInMs === undefined ? undefined : { afterMs: alarmInMs + WAKE_MARGIN_MS };
  }

  async function reconcile(key: string): Promise<Requeue> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) {
      gatheringSinceMs.delete(key);
      alarms.forget(key);
      return undefined;
    }
    const membership = cache.get(kinds.clusterMembership, key);
    const facts: MembershipFacts = {
      machines: machinesOf(key),
      hostOf: ({ metadata }) => cache.get(kinds.host, keyOf(metadata)),
      infrastructure: effectiveSpec(cache.get(kinds.clusterInfrastructure, key)),
      firstMachine: controlPlaneOf(key)[0]?.status.firstMachine ?? "",
      before: membership?.spec,
    };
    const { spec, members } = planMembers(facts);

    if (membership === undefined) {
      const { name, project } = cluster.metadata;
      const metadata = { name, project, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
      await term.commit({ writes: [create(kinds.clusterMembership, { metadata, spec })] });
      return undefined;
    }
    if (!deepEqual(membership.spec, spec)) return storeList(membership, spec, facts);
    return storeStatus(cluster, membership, members, facts);
  }

  /** Says whether all hosts have loaded the current list. Returns undefined if the last verdict stands. */
  function judgeSpread(membership: Whole<ClusterMembership>, members: readonly PlannedMember[]): Verdict | undefined {
    // A generation stays confirmed. A host that needs the list later is not Ready until it has loaded it.
    if (isReady(membership)) return undefined;
    const behind = hostsBehind(membership, members);
    if (behind.length === 0) return conditionTrue("Loaded");
    // The status is not rewritten for each host's confirmation, which would cost one write for every member.
    if (isCurrent(membership) && behind.some(isConnected)) return undefined;
    const names = listSome(behind.map(({ metadata }) => metadata.name));
    return conditionFalse("Spreading", `${names} must still load the new list of members`);
  }

  const isConnected = (host: Whole<Host>): boolean => sessions.get(keyOf(host.metadata)) !== undefined;
  const controller = new Controller({ name: "membership", log, reconcile, pace: BY_BUSY_KEYS });
  const wakeClusterOf = (part: AnyResource | undefined): void => {
    for (const key of part ? byCluster(part) : []) controller.wake(key);
  };
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.clusterMembership, wakeClusterOf);
  cache.onChange(kinds.clusterInfrastructure, wakeClusterOf);
  cache.onChange(kinds.controlPlane, wakeClusterOf);
  cache.onChange(kinds.machine, wakeClusterOf);
  cache.onChange(kinds.host, wakeClusterOf);
  sessions.onChange((hostKey) => wakeClusterOf(cache.get(kinds.host, hostKey)));
  return controller;
}
