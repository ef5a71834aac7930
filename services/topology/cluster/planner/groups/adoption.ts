// Finds the nodes of an existing cluster, which a Cluster names by the hash of its CA in `spec.adopt`.
import type { ClusterView, Host } from "../../../../../libs/api/index.js";
import type { Whole } from "../../../../../libs/api/kinds.js";
import { sortedByName } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import { isOtherRuntime } from "../../../../../libs/model/kubernetes/support.js";
import { isConnected, suits } from "../../../../../libs/model/machine/spare-hosts.js";
import type { Facts, GroupFacts } from "../facts/facts.js";
import { DONE, type Progress, waitFor } from "../steps/progress.js";

/** Explains why a cluster cannot be adopted, or returns undefined if every node runs containerd. */
export function runtimeRefusal({ nodes }: ClusterView): string | undefined {
  const others = nodes.filter(({ runtime }) => isOtherRuntime(runtime));
  if (others.length === 0) return undefined;
  const names = listSome(others.map(({ name, runtime }) => `${name} (${runtime})`));
  return `oakum adopts only nodes that run containerd; move ${names} to containerd first`;
}

function unadoptedHosts({ snapshot, cluster }: Facts): Whole<Host>[] {
  if (cluster.spec.adopt === "") return [];
  return snapshot.unusedHosts().filter(({ status }) => status.kubernetes?.caHash === cluster.spec.adopt);
}

/**
 * A step that is done unless the cluster to adopt is one that oakum cannot run. `adopt` may have been written by hand.
 */
export function awaitAdoptable(facts: Facts): Progress {
  if (facts.members.length > 0) return DONE;
  const [view] = unadoptedHosts(facts)
    .filter(isConnected)
    .flatMap(({ status }) => status.kubernetes?.cluster ?? []);
  const refusal = view && runtimeRefusal(view);
  if (!refusal) return DONE;
  const remedy = "change their runtime, or delete this Cluster";
  return waitFor(facts.reference, "UnsupportedNodes", refusal, { remedy });
}

/** Lists the nodes that a group could still adopt. Those that run the group's version come first. */
export function nodesToAdopt(facts: Facts, group: GroupFacts, isFree: (name: string) => boolean): Whole<Host>[] {
  const { template, version } = group.record?.spec ?? {};
  if (template === undefined || !group.usesExistingHosts) return [];
  const nodes = unadoptedHosts(facts).filter(
    ({ metadata: { name, labels }, status: { kubernetes } }) =>
      kubernetes?.node === name &&
      kubernetes.versions !== undefined &&
      kubernetes.controlPlane === group.isControlPlane &&
      suits(template, labels) &&
      isFree(name),
  );
  const runsOtherVersion = ({ status }: Whole<Host>): number =>
    Number(status.kubernetes?.versions?.kubelet !== version);
  return sortedByName(nodes).sort((a, b) => runsOtherVersion(a) - runsOtherVersion(b));
}
