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
import type { ClusterMembership, ClusterMembershipSpec, Host } from "../../../../libs/api/index.js";
import { type AnyResource, keyOf, kinds, referenceTo, type Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { listSome } from "../../../../libs/base/text.js";
import { BY_BUSY_KEYS, Controller, type Requeue } from "../../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../../libs/controller/indexes.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { effectiveSpec } from "../../../../libs/model/kubernetes/endpoint.js";
import { create, update, updateStatus } from "../../../../libs/store/writes.js";
import { usesCluster } from "../../shared/firewall-rules.js";
import { reaches } from "../assignment/desired-state.js";
import type { Sessions } from "../streams/sessions.js";
import type { MembershipFacts } from "./membership-facts.js";
import { ALARMS, judgeApiAddress } from "./plan-api-address.js";
import { planMembers } from "./plan-members.js";
import { planNewcomers } from "./plan-newcomers.js";

type Trouble = { readonly reason: string; readonly sinceMs: number; told: boolean };

/** Reports cross in a hand-over, and a holder that has crashed counts until its silence is noticed. */
const ALARM_AFTER_MS = 15_000;
/** Every member loads each new list, so one is held back this long while more machines are about to come. */
const GATHER_MS = 5_000;

/** A removal must not wait, and a node cannot join until it is on the list. */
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
  const troubles = new Map<string, Trouble>();
  const gatheringSinceMs = new Map<string, number>();
  const profilesIn = cache.index(kinds.hostProfile, byProject);

  async function reconcile(key: string): Promise<Requeue> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) {
      gatheringSinceMs.delete(key);
      return void troubles.delete(key);
    }
    const { name, project } = cluster.metadata;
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
      const metadata = { name, project, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
      return void (await term.commit({ writes: [create(kinds.clusterMembership, { metadata, spec })] }));
    }
    if (!deepEqual(membership.spec, spec)) {
      const isGrowing = facts.machines.some((machine) => !machine.status.failure && !facts.hostOf(machine));
      const sinceMs = gatheringSinceMs.get(key) ?? performance.now();
      const afterMs = sinceMs + GATHER_MS - performance.now();
      if (isGrowing && afterMs > 0 && onlyAddsPlainHosts(membership.spec, spec)) {
        gatheringSinceMs.set(key, sinceMs);
        return { afterMs };
      }
      gatheringSinceMs.delete(key);
      return void (await term.commit({ writes: [update(kinds.clusterMembership, membership, { spec })] }));
    }

    const { generation } = membership.metadata;
    const sharing = profilesIn(project).filter((profile) => usesCluster(profile.spec.firewall));
    const hasLoaded = (host: Whole<Host>): boolean =>
      sessions.get(keyOf(host.metadata))?.report?.membershipGeneration === generation;
    const behind = (): Whole<Host>[] =>
      members.flatMap(({ host, entry }) =>
        host && !hasLoaded(host) && (entry.node || sharing.some((profile) => reaches(profile, host))) ? host : [],
      );
    const spread = judgeSpread(membership, behind);
    const { verdict: held, holders } = judgeApiAddress(members, spec, facts.infrastructure);
    const verdicts = { ...(spread && { [READY]: spread }), ...(held && { [API_ADDRESS_HELD]: held }) };
    const standing = membership.status.conditions.filter(({ type }) => held || type !== API_ADDRESS_HELD);
    const canMove = spec.members.filter(({ node }) => node?.mayHoldApiAddress).length > 1;
    const hasMoved = canMove && !deepEqual(holders, membership.status.apiAddressHolders);
    const status = {
      conditions: withConditions(standing, verdicts, new Date()),
      observedGeneration: generation,
      apiAddressHolders: holders,
      apiAddressMovedAt: hasMoved ? new Date() : membership.status.apiAddressMovedAt,
      newcomers: planNewcomers(members, spec, facts.infrastructure, membership.status.newcomers, hasLoaded),
    };
    const trouble = troubleOf(key, held);
    const leftMs = trouble && !trouble.told ? trouble.sinceMs + ALARM_AFTER_MS - Date.now() : undefined;
    const alarm = leftMs !== undefined && leftMs <= 0 ? held : undefined;
    const subject = referenceTo(kinds.cluster, cluster);
    if (alarm || !deepEqual(status, membership.status))
      await term.commit({
        writes: [updateStatus(kinds.clusterMembership, membership, status)],
        events: alarm ? [{ subject, reason: alarm.reason, message: alarm.message, warning: true }] : [],
      });
    if (alarm && trouble) trouble.told = true;
    return leftMs !== undefined && leftMs > 0 ? { afterMs: leftMs + 10 } : undefined;
  }

  function troubleOf(key: string, held: Verdict | undefined): Trouble | undefined {
    if (held === undefined || !ALARMS.includes(held.reason)) troubles.delete(key);
    else if (troubles.get(key)?.reason !== held.reason)
      troubles.set(key, { reason: held.reason, sinceMs: Date.now(), told: false });
    return troubles.get(key);
  }

  /** Undefined if the last verdict stands. */
  function judgeSpread(membership: Whole<ClusterMembership>, findBehind: () => Whole<Host>[]): Verdict | undefined {
    // Once confirmed, a generation stays so. A host that needs it later is not ready until it has loaded it.
    if (isReady(membership)) return undefined;
    const behind = findBehind();
    if (behind.length === 0) return conditionTrue("Loaded");
    // Only the status's turn is written, not each confirmation on the way.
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
