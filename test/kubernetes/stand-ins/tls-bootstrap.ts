import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { run } from "../../../libs/base/programs.js";
import { ApiClient, readKubeconfig } from "./api-client.js";

const PKI = "/var/lib/kubelet/pki";
const CURRENT = `${PKI}/kubelet-client-current.pem`;
const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];

function keep(pem) {
  const file = `${PKI}/kubelet-client-${new Date().toISOString().slice(0, 19).replace(/[T:]/g, "-")}.pem`;
  writeFileSync(file, pem, { mode: 0o600 });
  rmSync(CURRENT, { force: true });
  symlinkSync(file, CURRENT);
}

async function requestCertificate(api, nodeName) {
  const subject = `/O=system:nodes/CN=system:node:${nodeName}`;
  const made = await run(["openssl", "req", "-new", ...NEW_KEY, "-keyout", "-", "-subj", subject]);
  const [key, request] = made.split(/(?=-----BEGIN CERTIFICATE REQUEST)/);
  const spec = {
    request: Buffer.from(request).toString("base64"),
    signerName: "kubernetes.io/kube-apiserver-client-kubelet",
    usages: ["digital signature", "client auth"],
  };
  const { metadata } = await api.call("POST", REQUESTS, { metadata: { generateName: "csr-" }, spec });
  for (;;) {
    await sleep(300);
    const { certificate } = (await api.call("GET", `${REQUESTS}/${metadata.name}`)).status;
    if (certificate) return Buffer.from(certificate, "base64") + key;
  }
}

/** Leaves kubelet.conf and the client certificate as a real kubelet does. */
export async function ensureCredentials({ kubeconfig, "bootstrap-kubeconfig": bootstrap }, nodeName) {
  mkdirSync(PKI, { recursive: true });
  if (existsSync(kubeconfig)) {
    const given = readKubeconfig(kubeconfig);
    if (!existsSync(CURRENT)) keep(Buffer.concat([given.cert, given.key]));
    return given;
  }
  const invited = readKubeconfig(bootstrap);
  keep(await requestCertificate(new ApiClient(invited), nodeName));
  const cluster = { server: invited.server, "certificate-authority-data": invited.ca.toString("base64") };
  const context = { cluster: "default-cluster", namespace: "default", user: "default-auth" };
  const written = {
    ...{ apiVersion: "v1", kind: "Config", "current-context": "default-context" },
    clusters: [{ name: "default-cluster", cluster }],
    contexts: [{ name: "default-context", context }],
    users: [{ name: "default-auth", user: { "client-certificate": CURRENT, "client-key": CURRENT } }],
  };
  writeFileSync(`${kubeconfig}.draft`, stringify(written), { mode: 0o600 });
  renameSync(`${kubeconfig}.draft`, kubeconfig);
  return readKubeconfig(kubeconfig);
}

/** Resolves to the paths of the self-signed certificate and its key. */
export async function ensureServingCertificate(nodeName) {
  const [cert, key] = [`${PKI}/kubelet.crt`, `${PKI}/kubelet.key`];
  mkdirSync(PKI, { recursive: true });
  const options = ["-x509", "-days", "365", "-subj", `/CN=${nodeName.slice(0, 64)}`, "-keyout", key, "-out", cert];
  if (!existsSync(cert)) await run(["openssl", "req", ...NEW_KEY, ...options]);
  return [cert, key];
}
