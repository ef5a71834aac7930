// Reads the view of the whole cluster that a control-plane host reports to the hub.

import type { ClusterView, EtcdMember } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { withDeadline } from "../../../../../libs/base/waiting.js";
import type { Pod } from "../clients/api-objects.js";
import { type ApiServer, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt, etcdAt, type NodePlaces } from "../clients/places.js";
import { readClusterConfig, versionIn } from "../kubeadm/cluster-config.js";
import { unavailableAddons } from "../steps/addons.js";
import { readServingRequests } from "../steps/serving-requests.js";
import type { NodeWatch } from "./node-watch.js";

const READY_WITHIN_MS = 3_000;
const CONTROL_PLANE_PODS = `${SYSTEM_OBJECTS}/pods?labelSelector=tier%3Dcontrol-plane&resourceVersion=0`;

const keepsFailing = ({ status }: Pod): boolean =>
  (status?.containerStatuses ?? []).some(({ state }) => /BackOff|Err/.test(state?.waiting?.reason ?? ""));

/**
 * Lists etcd's members, each as healthy only if its whole control plane is. The controller manager and the scheduler
 * listen only on their own host, so their health is taken from the status of their pods.
 */
async function readMembers(places: NodePlaces, api: ApiServer, signal: AbortSignal): Promise<EtcdMember[]> {
  const etcd = await etcdAt(places);
  const [members, { items }] = await Promise.all([
    etcd.members(signal),
    api.require<{ items: Pod[] }>(CONTROL_PLANE_PODS, { signal }),
  ]);
  const failing = new Set(items.filter(keepsFailing).map(({ spec }) => spec.nodeName));
  const isApiReady = (peerUrl: string): Promise<boolean> =>
    withDeadline(signal, READY_WITHIN_MS, (deadline) => api.at(new URL(peerUrl).hostname).isReady(deadline));
  return Promise.all(
    members
      .sort((a, b) => compareText(a.peerUrl, b.peerUrl))
      .map(async ({ name, peerUrl, learner, healthy }) => ({
        name,
        peerUrl,
        learner,
        healthy: healthy && !failing.has(name) && (await isApiReady(peerUrl)),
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
    // Nothing is planned without a view, so a failure to list the requests must not cost the whole view.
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
