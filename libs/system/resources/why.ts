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
import { sortedEntries } from "../../base/order.js";
import { budgetKeyOf } from "../../disruption/budgets.js";
import { isErrorValue } from "../../machines/words.js";
import type { Store } from "../../store/store.js";

const MOST_CAUSES = 60;

/** By the reason of a `Ready` condition. NAME stands for the resource's name. */
const RELEASES: Readonly<Record<string, string>> = {
  AgentSilent: "start the host or its agent, or delete the machine",
  Held: "oakum host unhold NAME",
  Drifted: "remove mode: observe, or change the profile to match",
  Failing: "correct the profile, or the host; `oakum logs NAME` shows more",
  ProfileConflict: "change one of the profiles",
  SecretUnavailable: "add the entry to the Secret",
  BudgetUsed: "bring those hosts back, or raise maxUnavailable",
  Stopped: "correct the profile, or take the change back",
  InvalidConfiguration: "correct the class, the cluster or the provider",
  InsufficientResources: "free or add capacity at the provider",
  Unreachable: "start the host or its agent; `oakum machine remove NAME --force` gives up on it",
  DeleteError: "mend the provider; `oakum machine remove NAME --force` gives up on the instance",
  WaitingForHost: "start its host's agent; `oakum machine remove NAME --force` gives up on the container",
  HasContainers: "remove its containers, or `oakum machine remove NAME --force`",
};

const sameAs = (a: Reference | undefined, b: Reference): boolean => a?.kind === b.kind && a.name === b.name;

/** What a resource's own readiness hangs on. */
async function causesOf(store: Store, entry: Entry, reason: string): Promise<Reference[]> {
  const { project, name } = entry.resource.metadata;
  const to = (kind: string, named: string): Reference => ({ kind, project, name: named, uid: "" });
  if (reason === "ProviderNotReady" && "provider" in entry.resource.spec)
    return [to(kinds.provider.name, String(entry.resource.spec.provider))];
  if (isKind(entry, kinds.machine)) {
    const { container } = entry.resource.spec;
    return [
      to(kinds.host.name, name),
      ...(container && /^(Starting|WaitingForHost)$/.test(reason) ? [to(kinds.machine.name, container.host)] : []),
    ];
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

function releaseOf(entry: Entry, reason: string): string {
  const known = entryOf(RELEASES, reason) ?? "";
  if (!isKind(entry, kinds.machine)) return known;
  const { instance, firstReadyAt, releasing } = entry.resource.status;
  if (isErrorValue(instance?.value) && !firstReadyAt && !releasing)
    return `${known || "mend the cause"}, then \`oakum machine retry NAME\``;
  // Otherwise a machine only repeats what its host says.
  return /^(In|Unreachable|DeleteError|WaitingForHost|HasContainers)/.test(reason) ? known : "";
}

/** What a provider that can start instances still has trouble with. */
function providerWaits(provider: Whole<Provider>): Wait[] {
  const [subject, swept] = [referenceTo(kinds.provider, provider), conditionOf(provider, SWEPT)];
  return [
    ...sortedEntries(provider.status.unenrolledHosts).map(([name, cause]) => ({
      reason: "HostNotEnrolled",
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
  const release = releaseOf(entry, reason).replaceAll("NAME", subject.name);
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
  return planned.length > 0 && ["Upgrading", "Maintenance", "Leaving", "Joining"].includes(reason)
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
      if (shown.has(key) || found.length >= MOST_CAUSES) continue;
      shown.add(key);
      found.push({ depth, wait });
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
