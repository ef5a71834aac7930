import {
  type DraftAdoptionRequest,
  type DraftAdoptionResponse,
  type Host,
  NodeAction,
} from "../../../libs/api/index.js";
import { DEFAULT_PROJECT, kinds, type Whole } from "../../../libs/api/kinds.js";
import { hasLabels } from "../../../libs/api/labels.js";
import { messageOf } from "../../../libs/base/errors.js";
import { groupBy } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { Limiter } from "../../../libs/base/waiting.js";
import type { ClusterDescription, NodeEdits } from "../../../libs/model/kubernetes/description.js";
import { DEFAULT_API_PORT } from "../../../libs/model/kubernetes/endpoint.js";
import { whyUnsupported } from "../../../libs/model/kubernetes/support.js";
import { isConnected, isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { checkedName } from "../../../libs/server/resources/reads.js";
import type { Store } from "../../../libs/store/store.js";
import { runtimeRefusal } from "../cluster/planner/groups/adoption.js";
import { adoptedManifest, type FoundCluster } from "./adopted-manifest.js";
import { askAgent } from "./ask-agent.js";
import { editsRefusal, judgeEdits, type NodeReport } from "./hand-edits.js";

const NODES_ASKED_AT_ONCE = 50;

const listNames = (hosts: readonly Whole<Host>[]): string => listSome(hosts.map(({ metadata }) => metadata.name));
/** This error has its own code, because it may clear by itself when hosts have only just enrolled. */
const notSeen = (message: string): Error => failedPrecondition("NODES_NOT_SEEN", message);
const unfit = (message: string): Error => failedPrecondition("NOT_ADOPTABLE", message);

async function chooseProvider(store: Store, project: string, given: string): Promise<string> {
  const all = (await store.all(kinds.provider, project)).filter(({ spec }) => capabilitiesOf(spec).usesExistingHosts);
  const names = all.map(({ metadata }) => metadata.name);
  const [only, other] = names.filter((name) => given === "" || name === given);
  if (only && !other) return only;
  const remedy = names.length > 0 ? `name one of ${listSome(names)}` : "declare one that lists the hosts";
  throw unfit(`a cluster is adopted through a Provider of type static; ${remedy}`);
}

/** Finds the one Kubernetes cluster among these hosts. `server` names a host that can describe it. */
function findNodes(candidates: readonly Whole<Host>[]): Pick<FoundCluster, "hosts" | "view"> & { server: string } {
  const joined = candidates.filter(({ status }) => status.kubernetes?.caHash);
  const [hosts = [], ...others] = groupBy(joined, ({ status }) => status.kubernetes?.caHash ?? "").values();
  if (others[0])
    throw unfit(`${listNames(hosts)} and ${listNames(others[0])} are of different clusters; narrow the selector`);
  const misnamed = hosts.find(({ metadata, status }) => metadata.name !== status.kubernetes?.node);
  if (misnamed)
    throw unfit(`${misnamed.metadata.name} is the Node ${misnamed.status.kubernetes?.node}; enrol it under that name`);
  const held = hosts.filter(({ status }) => status.hold);
  if (held.length > 0) throw unfit(`${listNames(held)} must not be held; see \`oakum host unhold --dry-run\``);

  const server = hosts.find((host) => isConnected(host) && host.status.kubernetes?.cluster);
  const view = server?.status.kubernetes?.cluster;
  if (view === undefined)
    throw notSeen(
      "no such host runs a kubeadm control plane that answers, with its etcd beside it; enrol the cluster's hosts",
    );

  const present = hosts.filter(
    (host) => isConnected(host) && view.nodes.some(({ name }) => name === host.metadata.name),
  );
  const missing = view.nodes.filter(({ name }) => !present.some(({ metadata }) => metadata.name === name));
  if (missing.length > 0)
    throw notSeen(
      `no connected host matches ${listSome(missing.map(({ name }) => name))}; enrol every Node under its name`,
    );
  return { hosts: present, view, server: server?.metadata.name ?? "" };
}

/** Throws unless oakum could manage the cluster as it is. */
export function checkFit({ hosts, view, ownServer }: FoundCluster): void {
  const refusal = runtimeRefusal(view);
  if (refusal) throw unfit(refusal);
  const unpackaged = hosts.filter(({ status }) => status.kubernetes?.versions === undefined);
  if (unpackaged.length > 0)
    throw unfit(`install kubeadm and the kubelet as packages on ${listNames(unpackaged)} first`);

  const servers = hosts.filter(({ status }) => status.kubernetes?.controlPlane);
  const behind = servers.filter(({ status }) => status.kubernetes?.versions?.kubelet !== view.version);
  if (behind.length > 0)
    throw unfit(
      `the kubelet of ${listNames(behind)} is not on the cluster's ${view.version}; finish that upgrade first`,
    );
  const isHealthyMember = ({ name, healthy, learner }: FoundCluster["view"]["members"][number]): boolean =>
    healthy && !learner && servers.some(({ metadata }) => metadata.name === name);
  if (servers.length !== view.members.length || !view.members.every(isHealthyMember))
    throw notSeen(
      `each of ${listNames(servers)} must be a healthy member of etcd, and there must be no other; fix that first`,
    );
  if (servers.length % 2 === 0)
    throw unfit(`its control plane has ${servers.length} nodes; make that an odd number first`);
  if (!ownServer.endsWith(`:${DEFAULT_API_PORT}`))
    throw unfit(
      `its API server listens at ${ownServer}, and behind an address of your own it must use ${DEFAULT_API_PORT}`,
    );
}

/** Asks the agent of each node to compare its files with those that its kubeadm would write. */
async function askForEdits(
  context: ServiceContext,
  hosts: readonly Whole<Host>[],
  signal: AbortSignal,
): Promise<NodeReport[]> {
  const tooOld: Whole<Host>[] = [];
  async function ask(host: Whole<Host>): Promise<NodeReport[]> {
    const { project, name: node } = host.metadata;
    const { controlPlane = false, versions } = host.status.kubernetes ?? {};
    const operation = { action: NodeAction.FIND_EDITS, node, version: versions?.kubeadm ?? "" };
    try {
      const output = await askAgent(context, { project, host: node }, operation, signal);
      return [{ ...(JSON.parse(output) as NodeEdits), node, isControlPlane: controlPlane }];
    } catch (error) {
      // This is how agents of every version answer an action that they do not know.
      if (!messageOf(error).includes("this agent is too old")) throw error;
      tooOld.push(host);
      return [];
    }
  }
  const limiter = new Limiter(NODES_ASKED_AT_ONCE);
  const reports = await Promise.all(hosts.map((host) => limiter.run(() => ask(host))));
  if (tooOld.length > 0)
    throw unfit(
      `the agent on ${listNames(tooOld)} is too old to look for edits made by hand; upgrade it with the Project's agentVersion first`,
    );
  return reports.flat();
}

/** Drafts the manifest that would adopt a running cluster. It changes neither the cluster nor the store. */
export async function draftAdoption(
  context: ServiceContext,
  request: DraftAdoptionRequest,
  signal: AbortSignal,
): Promise<DraftAdoptionResponse> {
  const { store } = context;
  const project = request.project || DEFAULT_PROJECT;
  const name = checkedName("name", request.name);
  if ((await store.get(kinds.cluster, project, name)) ?? (await store.get(kinds.clusterClass, project, name)))
    throw failedPrecondition("NAME_TAKEN", `a Cluster or a ClusterClass is named ${name} already; choose another name`);

  const provider = await chooseProvider(store, project, request.provider);
  const matchLabels = request.selector?.matchLabels ?? {};
  const hosts = await store.all(kinds.host, project);
  const candidates = hosts.filter((host) => isUnused(host) && hasLabels(host.metadata.labels, matchLabels));
  const { server, ...nodes } = findNodes(candidates);
  const output = await askAgent(context, { project, host: server }, { action: NodeAction.DESCRIBE }, signal);
  const found = { ...(JSON.parse(output) as ClusterDescription), ...nodes };
  checkFit(found);

  const reports = await askForEdits(context, found.hosts, signal);
  const { kubelet, losses } = judgeEdits(reports);
  const machine = { provider, hostSelector: { matchLabels } };
  const manifest = adoptedManifest({ project, name }, machine, { ...found, kubelet }, losses);
  const hasProxy = (await store.get(kinds.project, "", project))?.spec.proxy !== undefined;
  const proxied = reports.filter(({ usesProxy }) => usesProxy).map(({ node }) => node);
  if (!hasProxy && proxied.length > 0)
    losses.push(`on ${listSome(proxied)}: the control plane has proxy variables; set the Project's proxy to keep them`);
  if (losses.length > 0 && !request.discardEdits) throw failedPrecondition("EDITED_BY_HAND", editsRefusal(losses));

  const warnings = losses.map((loss) => `the next upgrade drops the edits ${loss}`);
  if (hasProxy)
    warnings.push("the project has a proxy, so each node is drained in turn, and its kubelet restarted with that");
  const unsupported = whyUnsupported(found.view.version);
  if (unsupported) warnings.push(`${unsupported.cause}; ${unsupported.remedy}`);
  if (!found.config.controlPlaneEndpoint)
    warnings.push(`its API has no address but ${found.ownServer}, so the control plane must stay on that one host`);
  return { manifest, warnings };
}
