// Answers `oakum why`: it follows a resource's waits to their causes, and those to theirs.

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
import type { Cluster } from "../../api/index.js";
import { type Cause, ConditionStatus, type Provider, type Reference, Wait } from "../../api/index.js";
import { type Entry, findKind, isKind, kinds, referenceTo, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../api/labels.js";
import { type Reason, remedyOf } from "../../api/reasons.js";
import { sortedEntries } from "../../base/order.js";
import { budgetKeyOf } from "../../model/disruption/budgets.js";
import { isErrorValue } from "../../model/machine/known-values.js";
import type { Store } from "../../store/store.js";

const MAX_CAUSES = 60;
const MAX_HOSTS_OF_A_PROFILE = 3;

/** While a machine has one of these, its cluster's waits say which step it is at. */
const IN_A_STEP: readonly string[] = ["Upgrading", "Maintenance", "Leaving", "Joining"] satisfies Reason[];

const sameAs = (a: Reference | undefined, b: Reference): boolean => a?.kind === b.kind && a.name === b.name;

/** Lists the resources that a resource's own readiness depends on. */
async function causesOf(store: Store, entry: Entry, reason: string): Promise<Reference[]> {
  const { project, name } = entry.resource.metadata;
  const to = (kind: string, named: string): Reference => ({ kind, project, name: named, uid: "" });
  if (reason === "ProviderNotReady" && "provider" in entry.resource.spec)
    return [to(kinds.provider.name, String(entry.resource.spec.provider))];
  if (isKind(entry, kinds.machine)) {
    const { container } = entry.resource.spec;
    const needsItsHost = reason === "Starting" || reason === "WaitingForHost";
    const references = [to(kinds.host.name, name)];
    if (container && needsItsHost) references.push(to(kinds.machine.name, container.host));
    return references;
  }
  if (isKind(entry, kinds.disruptionBudget))
    return Object.keys(entry.resource.spec.permits).map((holder) => to(kinds.host.name, holder));
  if (isKind(entry, kinds.host) && reason === "WaitingForPermit")
    return [to(kinds.disruptionBudget.name, budgetKeyOf(entry.resource).slice(project.length + 1))];
  if (!isKind(entry, kinds.hostProfile)) return [];
  const hosts = await store.all(kinds.host, project);
  const unready = hosts.filter((host) => entryOf(host.status.profiles, name) && !isReady(host));
  const mostUrgent = unready.sort(byUrgency).slice(0, MAX_HOSTS_OF_A_PROFILE);
  return mostUrgent.map((host) => referenceTo(kinds.host, host));
}

/** Returns the remedy for a resource's own wait, or an empty string if a wait below it will give one. */
async function remedyFor(store: Store, entry: Entry, reason: string): Promise<string> {
  const subject = referenceTo(entry.kind, entry.resource);
  const remedy = remedyOf(reason, subject);
  // The hosts that a profile waits for are listed below it, each with its own remedy.
  if (isKind(entry, kinds.hostProfile)) return "";
  if (!isKind(entry, kinds.machine)) return remedy;
  const { instance, firstReadyAt, releasing } = entry.resource.status;
  if (isErrorValue(instance?.value) && !firstReadyAt && !releasing)
    return `${remedy || "fix the cause"}, then \`oakum machine retry ${subject.name}\``;
  const host = await store.get(kinds.host, subject.project, subject.name);
  const onlyRepeatsHost = host !== undefined && conditionOf(host, READY)?.reason === reason;
  return onlyRepeatsHost ? "" : remedy;
}

/** Adds the reason's usual remedy, unless the planner has given one or the wait has causes, which have their own. */
function withRemedy(wait: Wait): Wait {
  if (wait.release !== "" || wait.causes.length > 0) return wait;
  return { ...wait, release: remedyOf(wait.reason, wait.subject) };
}

/** Lists the problems of a provider that is Ready all the same. */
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

async function clusterOf(store: Store, entry: Entry): Promise<Whole<Cluster> | undefined> {
  if (isKind(entry, kinds.cluster)) return entry.resource;
  const { project, labels } = entry.resource.metadata;
  const name = labels[CLUSTER_LABEL];
  return name ? store.get(kinds.cluster, project, name) : undefined;
}

/** Makes a wait from a resource's own Ready condition. */
async function ownWaitOf(store: Store, entry: Entry): Promise<Wait> {
  const { kind, resource } = entry;
  const ready = isCurrent(resource) ? conditionOf(resource, READY) : undefined;
  const reason = ready?.reason ?? "Pending";
  return {
    subject: referenceTo(kind, resource),
    reason,
    message: ready?.message ?? "it has not been looked at yet",
    since: ready?.since,
    causes: await causesOf(store, entry, reason),
    release: await remedyFor(store, entry, reason),
    resting: restingReason(resource) !== undefined,
  };
}

/** Lists what the cluster's planner says that a resource waits for, and then what its own status says. */
async function waitsOf(store: Store, entry: Entry): Promise<Wait[]> {
  const { kind, resource } = entry;
  if (isKind(entry, kinds.provider) && isReady(resource)) return providerWaits(entry.resource);
  if (isKind(entry, kinds.rollout) && isCurrent(resource)) return entry.resource.status.waits;

  const subject = referenceTo(kind, resource);
  const all = (await clusterOf(store, entry))?.status.waits ?? [];
  const planned = all.filter((wait) => sameAs(wait.subject, subject));
  if (kind === kinds.cluster && all.length > 0) return [...planned, ...all.filter((wait) => !planned.includes(wait))];
  if (!converges(resource) || isReady(resource)) return planned;
  if (planned.length > 0 && kind !== kinds.machine) return planned;

  const own = await ownWaitOf(store, entry);
  const isExplainedByCluster = planned.some((wait) => wait.reason === own.reason || IN_A_STEP.includes(own.reason));
  if (!isExplainedByCluster) return [...planned, own];
  return planned.map((wait) => ({ ...wait, causes: [...wait.causes, ...own.causes] }));
}

/** Resolves to the end of the console of a machine that has not enrolled. Only its first wait is shown with that. */
async function consoleFor(store: Store, { subject }: Wait, earlier: readonly Cause[]): Promise<string> {
  if (subject?.kind !== kinds.machine.name) return "";
  if (earlier.some(({ wait }) => sameAs(wait?.subject, subject))) return "";
  const machine = await store.get(kinds.machine, subject.project, subject.name);
  return machine?.status.console ?? "";
}

/** Returns a tree of waits as a flat list. Each wait appears once, under the first resource that waits for it. */
export async function why(store: Store, root: Entry): Promise<Cause[]> {
  const found: Cause[] = [];
  const shown = new Set<string>();

  async function followReference({ kind: kindName, project, name }: Reference, depth: number): Promise<void> {
    const kind = findKind(kindName);
    const resource = kind && (await store.get(kind, project, name));
    if (kind && resource) await follow({ kind, resource }, depth);
  }

  async function follow(entry: Entry, depth: number): Promise<void> {
    for (const wait of await waitsOf(store, entry)) {
      const key = [wait.subject?.kind, wait.subject?.name, wait.reason, wait.message].join(" ");
      if (shown.has(key) || found.length >= MAX_CAUSES) continue;
      shown.add(key);
      found.push({ depth, wait: withRemedy(wait), console: await consoleFor(store, wait, found) });
      // At the top, a wait that is about a machine leads on to that machine's own waits.
      const machine = depth === 0 && wait.subject?.kind === kinds.machine.name ? [wait.subject] : [];
      for (const reference of [...wait.causes, ...machine]) await followReference(reference, depth + 1);
    }
  }

  await follow(root, 0);
  return found;
}
