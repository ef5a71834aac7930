import { X509Certificate } from "node:crypto";
import { stringify } from "yaml";
import type { Host } from "../../../libs/api/index.js";
import {
  type Cluster,
  type IssueKubeconfigRequest,
  type IssueKubeconfigResponse,
  NodeAction,
} from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { durationMs, formatDuration, toDuration } from "../../../libs/api/units.js";
import { formatAddress } from "../../../libs/base/address.js";
import { KUBECONFIG_LIFETIME_MS, type SignedAccess } from "../../../libs/model/kubernetes/kubeconfig.js";
import { viewFrom } from "../../../libs/model/kubernetes/view.js";
import { inForce } from "../../../libs/model/profile/holds.js";
import { generateKey, publicKeyOf } from "../../../libs/pki/keys.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import type { Store } from "../../../libs/store/store.js";
import type { TopologyPart } from "../part.js";
import { askAgent } from "./ask-agent.js";

/** Chooses a control-plane host whose agent can sign a client certificate now. */
async function signingHostOf(store: Store, { metadata: { project, name } }: Whole<Cluster>): Promise<string> {
  const hosts = await store.all(kinds.host, project);
  const isHeld = ({ spec, status }: Whole<Host>): boolean => Boolean(status.hold ?? inForce(spec.hold, Date.now()));
  const host = hosts.find((each) => each.metadata.labels[CLUSTER_LABEL] === name && viewFrom(each) && !isHeld(each));
  if (host) return host.metadata.name;
  throw failedPrecondition(
    "CONTROL_PLANE_SILENT",
    `no host of ${name} has an API server that answers and an agent that is connected and not held; see oakum why cluster ${name}`,
  );
}

function kubeconfigText(name: string, user: string, { server, ca, certificate }: SignedAccess, key: string): string {
  const data = (pem: string): string => Buffer.from(pem).toString("base64");
  const login = `${user}@${name}`;
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, "certificate-authority-data": data(ca) } }],
    users: [{ name: login, user: { "client-certificate-data": data(certificate), "client-key-data": data(key) } }],
    contexts: [{ name, context: { cluster: name, user: login } }],
    "current-context": name,
  };
  return stringify(config, { lineWidth: 0, version: "1.1" });
}

/** Issues a kubeconfig. Its private key is generated here and never stored; an agent signs the public half. */
async function issue(
  context: ServiceContext,
  request: IssueKubeconfigRequest,
  { actor, signal }: Call,
): Promise<IssueKubeconfigResponse> {
  const { store, installation } = context;
  const { least, usual, most } = KUBECONFIG_LIFETIME_MS;
  const lifetimeMs = request.lifetime ? durationMs(request.lifetime) : usual;
  if (lifetimeMs < least || lifetimeMs > most)
    throw invalidArgument("lifetime", "must be between 10s and 24h, as a kubeconfig cannot be revoked");
  const cluster = await getResource(store, kinds.cluster, request);
  const { project, name } = cluster.metadata;
  if (cluster.spec.version === "")
    throw failedPrecondition("NOT_KUBERNETES", `${name} is a plain cluster, and has no Kubernetes`);
  if (cluster.status.simulated)
    throw failedPrecondition("SIMULATED", `${name} is simulated, and has no API server; use a provider of real hosts`);
  if (installation.isPaused)
    throw failedPrecondition("PAUSED", "oakum has been restored, and asks no agent until `oakum resume`");

  const host = await signingHostOf(store, cluster);
  const key = generateKey();
  const user = `oakum:${actor}`;
  const kubeconfig = { user, lifetime: toDuration(lifetimeMs), publicKey: publicKeyOf(key) };
  const output = await askAgent(
    context,
    { project, host },
    { action: NodeAction.ISSUE_KUBECONFIG, kubeconfig },
    signal,
  );
  const access = JSON.parse(output) as SignedAccess;
  const { endpoint } = (await store.get(kinds.clusterInfrastructure, project, name))?.status ?? {};
  const server = endpoint?.address
    ? `https://${formatAddress({ host: endpoint.address, port: endpoint.port })}`
    : access.server;

  const { serialNumber, validTo } = new X509Certificate(access.certificate);
  const message = `for ${user}, for ${formatDuration(lifetimeMs)}, with the serial number ${serialNumber}`;
  const subject = referenceTo(kinds.cluster, cluster);
  await store.commit({ writes: [], events: [{ subject, reason: "KubeconfigIssued", message }], actor });
  return { kubeconfig: kubeconfigText(name, user, { ...access, server }, key), expiresAt: new Date(validTo) };
}

export function kubeconfigCalls(context: ServiceContext): TopologyPart<"issueKubeconfig">["calls"] {
  return { issueKubeconfig: { access: "write", handle: (request, call) => issue(context, request, call) } };
}
