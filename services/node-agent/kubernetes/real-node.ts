import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { NodeAction, NodeOperation } from "../../../libs/api/index.js";
import { replaceFile } from "../../../libs/base/files.js";
import { run } from "../../../libs/base/programs.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { ApiServer } from "./api-server.js";
import { Etcd } from "./etcd.js";
import { type Invitation, initConfig, joinConfig } from "./kubeadm-config.js";
import type { KubernetesNode } from "./node.js";

/** `folder` is where kubeadm keeps its files. */
export type NodePlaces = Readonly<{ folder: string; etcdUrl: string; kubeadm: string }>;

type Kubeconfig = Readonly<{
  clusters: { cluster: Record<string, string> }[];
  users: { user: Record<string, string> }[];
}>;

export const KUBEADM_PLACES: NodePlaces = {
  folder: "/etc/kubernetes",
  etcdUrl: "https://127.0.0.1:2379",
  kubeadm: "kubeadm",
};

async function apiServerAt({ folder }: NodePlaces): Promise<ApiServer> {
  const { clusters, users } = (await import("yaml")).parse(
    await readFile(join(folder, "admin.conf"), "utf8"),
  ) as Kubeconfig;
  const settings = { ...clusters[0]?.cluster, ...users[0]?.user };
  const pem = (name: string): string => Buffer.from(settings[`${name}-data`] ?? "", "base64").toString();
  return new ApiServer(settings.server ?? "", {
    ca: pem("certificate-authority"),
    certificate: pem("client-certificate"),
    key: pem("client-key"),
  });
}

async function etcdAt({ folder, etcdUrl }: NodePlaces): Promise<Etcd> {
  const pem = (name: string): Promise<string> => readFile(join(folder, "pki/etcd", name), "utf8");
  return new Etcd(etcdUrl, {
    ca: await pem("ca.crt"),
    certificate: await pem("healthcheck-client.crt"),
    key: await pem("healthcheck-client.key"),
  });
}

/** Writes a node's configuration, and has its own kubeadm judge it. Resolves to the file's path. */
export async function prepareConfig(
  { folder, kubeadm }: NodePlaces,
  operation: NodeOperation,
  input: string,
): Promise<string> {
  const path = join(folder, "oakum-kubeadm.yaml");
  const text =
    operation.action === NodeAction.INIT
      ? initConfig(operation)
      : joinConfig(operation, JSON.parse(input) as Invitation);
  await replaceFile(
    path,
    text,
    0o600,
    async (_, draft) => void (await run([kubeadm, "config", "validate", "--config", draft])),
  );
  return path;
}

/** The operations that need no kubelet. Admission keeps Kubernetes off real hosts until the others exist. */
export function realNode(places: NodePlaces): KubernetesNode {
  return {
    status: async () => undefined,
    onChange: () => undefined,
    async run({ node: operation = NodeOperation.create(), volumeDetachTimeout }, input, signal) {
      const { action, node, peerUrl } = operation;
      if (action === NodeAction.DRAIN)
        await (await apiServerAt(places)).drain(
          node,
          durationMs(volumeDetachTimeout) || Number.POSITIVE_INFINITY,
          signal,
        );
      else if (action === NodeAction.UNCORDON) await (await apiServerAt(places)).setCordon(node, false, signal);
      else if (action === NodeAction.DELETE_NODE) await (await apiServerAt(places)).deleteNode(node, signal);
      else if (action === NodeAction.ADD_MEMBER) await (await etcdAt(places)).addLearner(peerUrl, signal);
      else if (action === NodeAction.REMOVE_MEMBER) await (await etcdAt(places)).remove(peerUrl, signal);
      else {
        if (action === NodeAction.INIT || action === NodeAction.JOIN) await prepareConfig(places, operation, input);
        throw new Error("this agent cannot run kubeadm on a real host yet");
      }
      return "";
    },
  };
}
