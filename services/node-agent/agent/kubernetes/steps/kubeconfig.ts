import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { KubeconfigTask } from "../../../../../libs/api/index.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { readText } from "../../../../../libs/base/files.js";
import type { SignedAccess } from "../../../../../libs/model/kubernetes/kubeconfig.js";
import { ObjectApplier } from "../clients/object-applier.js";
import { forOutsiders, readKubeconfig } from "../clients/places.js";
import type { NodeStep } from "../step.js";

/** The group of the users who are given a kubeconfig. Unlike system:masters, it has only the rights of its binding. */
const GROUP = "oakum:admins";
const RBAC = "rbac.authorization.k8s.io";
const BINDING = {
  apiVersion: `${RBAC}/v1`,
  kind: "ClusterRoleBinding",
  metadata: { name: GROUP },
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: "cluster-admin" },
  subjects: [{ apiGroup: RBAC, kind: "Group", name: GROUP }],
};
/** The certificate starts this much earlier, in case an API server's clock is behind this host's. */
const BACKDATE_MS = 300_000;

/** Signs a short-lived administrator's certificate. The output is a `SignedAccess` as JSON. */
export const issueKubeconfig: NodeStep = async ({ places, operation, signal }) => {
  const { user, lifetime, publicKey } = operation.kubeconfig ?? KubeconfigTask.create();
  const key = await readText(join(places.folder, "pki/ca.key"));
  if (key === undefined) throw new Error("the key of the cluster's CA is kept elsewhere; get a kubeconfig from there");
  const applier = await ObjectApplier.at(places, signal);
  const failure = await applier.apply(BINDING);
  if (failure) throw new Error(`cannot bind the group ${GROUP}: ${failure.message}`);

  const { signUserCertificate } = await import("./user-certificate.js");
  const notBefore = new Date(Date.now() - BACKDATE_MS);
  const notAfter = new Date(Date.now() + durationMs(lifetime));
  const certificate = signUserCertificate(
    { user, group: GROUP, publicKey, notBefore, notAfter },
    { key, certificate: await readFile(join(places.folder, "pki/ca.crt"), "utf8") },
  );
  const { server, credentials } = await readKubeconfig(places, "admin.conf");
  const access: SignedAccess = { server: await forOutsiders(places, server), ca: credentials.ca, certificate };
  return JSON.stringify(access);
};
