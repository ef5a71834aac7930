// The paths at which a node keeps its files, and the clients that are made from those files.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { AGENT_PATHS } from "../../../../../libs/agent-package/layout.js";
import { formatAddress } from "../../../../../libs/base/address.js";
import { NODE_BALANCER } from "../../../../../libs/model/kubernetes/endpoint.js";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { ApiServer } from "./api-server.js";
import { Etcd } from "./etcd.js";

/** The locations that the steps work with. Tests point them at a scratch folder. */
export type NodePlaces = Readonly<{
  /** kubeadm's folder, with the certificates, kubeconfigs and manifests. */
  folder: string;
  /** The folder of the agent's own notes about the node. */
  stateDir: string;
  /** The folder of the pod network's configuration. */
  cniFolder: string;
  kubeletConfig: string;
  etcdUrl: string;
  /** The name or path of the kubeadm program. */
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

/** Reads one of kubeadm's kubeconfigs, such as `admin.conf`. */
export async function readKubeconfig(
  { folder }: NodePlaces,
  name: string,
): Promise<Readonly<{ server: string; credentials: Credentials }>> {
  const { clusters, users } = await readYaml<Kubeconfig>(join(folder, name));
  const settings = { ...clusters[0]?.cluster, ...users[0]?.user };
  // A kubeconfig either names a file or embeds its content.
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

/** Finds the API server on this host, which also answers while the cluster's address points elsewhere or nowhere. */
export async function ownServerUrl({ folder }: NodePlaces): Promise<string> {
  const manifest = await readFile(join(folder, "manifests/kube-apiserver.yaml"), "utf8");
  const [, address] = /kube-apiserver\.advertise-address\.endpoint"?: *["']?([^\s"']+)/.exec(manifest) ?? [];
  if (address === undefined) throw new Error("the API server's manifest is not one that kubeadm has written");
  return `https://${address}`;
}

/** Makes a kubeconfig or a URL work from outside, where a node's own balancer cannot be reached. */
export async function forOutsiders(places: NodePlaces, text: string): Promise<string> {
  const balancer = `https://${formatAddress(NODE_BALANCER)}`;
  return text.includes(balancer) ? text.replaceAll(balancer, await ownServerUrl(places)) : text;
}

/** Makes a client of the API server on this host, with the rights of kubeadm's administrator. */
export async function apiServerAt(places: NodePlaces): Promise<ApiServer> {
  const url = await ownServerUrl(places);
  const { credentials } = await readKubeconfig(places, "admin.conf");
  return new ApiServer(url, credentials);
}

/** Makes a client of the cluster's API, with the rights of this node's kubelet. */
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
