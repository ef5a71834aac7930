// Where a node keeps its files, and clients made from them.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { AGENT_PATHS } from "../../../../../libs/agent-package/layout.js";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { ApiServer } from "./api-server.js";
import { Etcd } from "./etcd.js";

/** `folder` is kubeadm's, `stateDir` the agent's own notes on the node, and `cniFolder` the pod network's. */
export type NodePlaces = Readonly<{
  folder: string;
  stateDir: string;
  cniFolder: string;
  kubeletConfig: string;
  etcdUrl: string;
  kubeadm: string;
}>;

export const KUBEADM_PLACES: NodePlaces = {
  folder: "/etc/kubernetes",
  stateDir: join(AGENT_PATHS.state, "kubernetes"),
  cniFolder: "/etc/cni/net.d",
  kubeletConfig: "/var/lib/kubelet/config.yaml",
  etcdUrl: "https://127.0.0.1:2379",
  kubeadm: "kubeadm",
};

type Kubeconfig = Readonly<{
  clusters: { cluster: Record<string, string> }[];
  users: { user: Record<string, string> }[];
}>;

export async function readYaml<T>(path: string): Promise<T> {
  return (await import("yaml")).parse(await readFile(path, "utf8")) as T;
}

/** One of kubeadm's kubeconfigs, such as `admin.conf`. */
export async function readKubeconfig(
  { folder }: NodePlaces,
  name: string,
): Promise<Readonly<{ server: string; credentials: Credentials }>> {
  const { clusters, users } = await readYaml<Kubeconfig>(join(folder, name));
  const settings = { ...clusters[0]?.cluster, ...users[0]?.user };
  const pem = async (key: string): Promise<string> =>
    settings[key] ? readFile(settings[key], "utf8") : Buffer.from(settings[`${key}-data`] ?? "", "base64").toString();
  return {
    server: settings.server ?? "",
    credentials: {
      ca: await pem("certificate-authority"),
      certificate: await pem("client-certificate"),
      key: await pem("client-key"),
    },
  };
}

/** The API server on this host, which answers also while the cluster's address is elsewhere or nowhere. */
export async function ownServerUrl({ folder }: NodePlaces): Promise<string> {
  const manifest = await readFile(join(folder, "manifests/kube-apiserver.yaml"), "utf8");
  const [, address] = /kube-apiserver\.advertise-address\.endpoint"?: *["']?([^\s"']+)/.exec(manifest) ?? [];
  if (address === undefined) throw new Error("the API server's manifest is not one that kubeadm has written");
  return `https://${address}`;
}

export async function apiServerAt(places: NodePlaces): Promise<ApiServer> {
  return new ApiServer(await ownServerUrl(places), (await readKubeconfig(places, "admin.conf")).credentials);
}

/** The cluster's API, as the node's kubelet may use it. */
export async function kubeletApi(places: NodePlaces): Promise<ApiServer> {
  const { server, credentials } = await readKubeconfig(places, "kubelet.conf");
  return new ApiServer(server, credentials);
}

export async function etcdCredentials({ folder }: NodePlaces): Promise<Credentials> {
  const pem = (name: string): Promise<string> => readFile(join(folder, "pki/etcd", name), "utf8");
  return {
    ca: await pem("ca.crt"),
    certificate: await pem("healthcheck-client.crt"),
    key: await pem("healthcheck-client.key"),
  };
}

export async function etcdAt(places: NodePlaces): Promise<Etcd> {
  return new Etcd(places.etcdUrl, await etcdCredentials(places));
}
