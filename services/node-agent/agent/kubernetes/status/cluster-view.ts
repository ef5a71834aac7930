import type { ClusterView, EtcdMember } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { withDeadline } from "../../../../../libs/base/waiting.js";
import { type ApiServer, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt, etcdAt, type NodePlaces } from "../clients/places.js";
import { readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { unavailableAddons } from "../steps/addons.js";
import { readServingRequests } from "../steps/serving-requests.js";
import type { NodeWatch } from "./node-watch.js";

type Pod = Readonly<{
  spec: Readonly<{ nodeName: string }>;
  status?: Readonly<{ containerStatuses?: { state?: { waiting?: { reason?: string } } }[] }>;
}>;

const READY_WITHIN_MS = 3_000;
const CONTROL_PLANE_PODS = `${SYSTEM_OBJECTS}/pods?labelSelector=tier%3Dcontrol-plane&resourceVersion=0`;

const keepsFailing = ({ status }: Pod): boolean =>
  (status?.containerStatuses ?? []).some(({ state }) => /BackOff|Err/.test(state?.waiting?.reason ?? ""));

/** The controller manager and the scheduler listen on their own host alone, so their kubelet's word is taken. */
async function readMembers(places: NodePlaces, api: ApiServer, signal: AbortSignal): Promise<EtcdMember[]> {
  const [members, { items }] = await Promise.all([
    (await etcdAt(places)).members(signal),
    api.require<{ items: Pod[] }>(CONTROL_PLANE_PODS, { signal }),
  ]);
  const failing = new Set(items.filter(keepsFailing).map(({ spec }) => spec.nodeName));
  const serves = (peerUrl: string): Promise<boolean> =>
    withDeadline(signal, READY_WITHIN_MS, (soon) => api.at(new URL(peerUrl).hostname).isReady(soon));
  return Promise.all(
    members
      .sort((a, b) => compareText(a.peerUrl, b.peerUrl))
      .map(async ({ name, peerUrl, learner, healthy }) => ({
        name,
        peerUrl,
        learner,
        healthy: healthy && !failing.has(name) && (await serves(peerUrl)),
      })),
  );
}

/** Throws unless this host's own API server is ready. */
export async function readView(places: NodePlaces, watch: NodeWatch, signal: AbortSignal): Promise<ClusterView> {
  const api = await apiServerAt(places);
  await api.require("/readyz", { signal });
  const [config, members, unavailable, servingRequests] = await Promise.all([
    readClusterConfig(api, signal),
    readMembers(places, api, signal),
    unavailableAddons(api, signal),
    // Without a view nothing is planned at all, which a list that fails is not worth.
    readServingRequests(api, signal).catch(() => []),
  ]);
  const nodes = await watch.nodes(api, signal);
  return {
    since: undefined,
    version: versionIn(config),
    members,
    nodes,
    unavailableAddons: unavailable,
    servingRequests,
  };
}
