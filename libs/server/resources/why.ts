import {
  byUrgency,
  conditionOf,
  converges,
  isCurrent,
  isReady,
  READY,
  restingReason,
  SWEPT,
} from "../../api/conditions.js";
import { type Cause, ConditionStatus, type Provider, type Reference, Wait } from "../../api/index.js";
import { type Entry, findKind, isKind, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../api/labels.js";
import { type Reason, remedyOf } from "../../api/reasons.js";
import { sortedEntries } from "../../base/order.js";
import { budgetKeyOf } from "../../model/disruption/budgets.js";
import { isErrorValue } from "../../model/machine/known-values.js";
import type { Store } from "../../store/store.js";

const MAX_CAUSES = 60;

/** While a machine has one of these, its cluster's waits say which step it is at. */
const IN_A_STEP: readonly string[] = ["Upgrading", "Maintenance", "Leaving", "Joining"] satisfies Reason[];

const sameAs = (a: Reference | undefined, b: Reference): boolean => a?.kind === b.kind && a.name === b.name;

/** What a resource's own readiness hangs on. */
async function causesOf(store: Store, entry: Entry, reason: string): Promise<Reference[]> {
  const { project, name } = entry.resource.metadata;
  const to = (kind: string, named: string): Reference => ({ kind, project, name: named, uid: "" });
  if (reason === "ProviderNotReady" && "provider" in entry.resource.spec)
    return [to(kinds.provider.name, String(entry.resource.spec.provider))];
  if (isKind(entry, kinds.machine)) {
    const { container } = entry.resource.spec;
    const needsItsHost = reason === "Starting" || reason === "WaitingForHost";
    return [to(kinds.host.name, name), ...(container && needsItsHost ? [to(kinds.machine.name, container.host)] : [])];
  }
  if (isKind(entry, kinds.disruptionBudget))
    return Object.keys(entry.resource.spec.permits).map((holder) => to(kinds.host.name, holder));
  if (isKind(entry, kinds.host) && reason === "WaitingForPermit")
    return [to(kinds.disruptionBudget.name, budgetKeyOf(entry.resource).slice(project.length + 1))];
  if (!isKind(entry, kinds.hostProfile)) return [];
  const hosts = (await store.all(kinds.host, project)).filter(
    (host) => entryOf(host.status.profiles, name) && !isReady(host),
  );
  return hosts
    .sort(byUrgency)
    .slice(0, 3)
    .map((host) => referenceTo(kinds.host, host));
}

async function releaseOf(store: Store, entry: Entry, reason: string): Promise<string> {
  const subject = referenceTo(entry.kind, entry.resource);
  const remedy = remedyOf(reason, subject);
  // The hosts that a profile waits for are listed below it, each with its own remedy.
  if (isKind(entry, kinds.hostProfile)) return "";
  if (!isKind(entry, kinds.machine)) return remedy;
  const { instance, firstReadyAt, releasing } = entry.resource.status;
  if (isErrorValue(instance?.value) && !firstReadyAt && !releasing)
    return `${remedy || "mend the cause"}, then \`oakum machine retry ${subject.name}\``;
  const host = await store.get(kinds.host, subject.project, subject.name);
  const onlyRepeatsHost = host !== undefined && conditionOf(host, READY)?.reason === reason;
  return onlyRepeatsHost ? "" : remedy;
}

/** A planner's own words come first. A wait that has causes ends with those. */
function withRemedy(wait: Wait): Wait {
  if (wait.release !== "" || wait.causes.length > 0) return wait;
  return { ...wait, release: remedyOf(wait.reason, wait.subject) };
}

/** What a provider that can start instances still has trouble with. */
function providerWaits(provider: Whole<Provider>): Wait[] {
  const subject = referenceTo(kinds.provider, provider);
  const swept = conditionOf(provider, SWEPT);
  return [
    ...sortedEntries(provider.status.unenrolledHosts).map(([name, cause]) => ({
      reason: "HostNotEnrolled" satisfies Reason,
      message: `${name}: ${cause}`,
    })),
    ...(swept?.status === ConditionStatus.FALSE ? [swept] : []),
  ].map((wait) => Wait.fromPartial({ ...wait, subject }));
}

/** What topology's planner says of it, and then what its own status does. */
async function waitsOf(store: Store, entry: Entry): Promise<Wait[]> {
  const { kind, resource } = entry;
  const subject = referenceTo(kind, resource);
  const clusterName = resource.metadata.labels[CLUSTER_LABEL];
  const cluster = isKind(entry, kinds.cluster)
    ? entry.resource
    : clusterName
      ? await store.get(kinds.cluster, subject.project, clusterName)
      : undefined;
  if (isKind(entry, kinds.provider) && isReady(resource)) return providerWaits(entry.resource);
  if (isKind(entry, kinds.rollout) && isCurrent(resource)) return entry.resource.status.waits;
  const all = cluster?.status.waits ?? [];
  const planned = all.filter((wait) => sameAs(wait.subject, subject));
  if (kind === kinds.cluster && all.length > 0) return [...planned, ...all.filter((wait) => !planned.includes(wait))];
  if ((planned.length > 0 && kind !== kinds.machine) || !converges(resource) || isReady(resource)) return planned;

  const {
    reason = "Pending",
    message = "it has not been looked at yet",
    since,
  } = (isCurrent(resource) && conditionOf(resource, READY)) || {};
  const causes = await causesOf(store, entry, reason);
  const release = await releaseOf(store, entry, reason);
  const own = {
    ...Wait.create(),
    subject,
    reason,
    message,
    since,
    causes,
    release,
    resting: restingReason(resource) !== undefined,
  };
  const isToldByCluster = planned.some((wait) => wait.reason === reason || IN_A_STEP.includes(reason));
  return isToldByCluster
    ? planned.map((wait) => ({ ...wait, causes: [...wait.causes, ...causes] }))
    : [...planned, own];
}

/** Each wait is shown once, under the first thing that waits for it. */
export async function why(store: Store, root: Entry): Promise<Cause[]> {
  const found: Cause[] = [];
  const shown = new Set<string>();
  async function follow(entry: Entry, depth: number): Promise<void> {
    for (const wait of await waitsOf(store, entry)) {
      const key = [wait.subject?.kind, wait.subject?.name, wait.reason, wait.message].join(" ");
      if (shown.has(key) || found.length >= MAX_CAUSES) continue;
      shown.add(key);
      found.push({ depth, wait: withRemedy(wait) });
      const machine = depth === 0 && wait.subject?.kind === kinds.machine.name ? [wait.subject] : [];
      for (const { kind: kindName, project, name } of [...wait.causes, ...machine]) {
        const kind = findKind(kindName);
        const resource = kind && (await store.get(kind, project, name));
        if (kind && resource) await follow({ kind, resource }, depth + 1);
      }
    }
  }
  await follow(root, 0);
  return found;
}
