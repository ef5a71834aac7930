// Settings of the API server whose effect a test can see: an audit log, with its policy in a Secret.
import assert from "node:assert/strict";
import { eventually } from "../support/eventually.js";
import { resource } from "../support/manifests.js";
import { LONG_MS } from "./watching.js";

const POLICY = "/etc/kubernetes/audit/policy.yaml";

/** Returns the Secret with an audit policy of this level. Its comment lets a test see whether the Secret leaks. */
export const auditPolicy = (level) =>
  resource("Secret", "audit", {
    data: {
      policy: `# planted\n{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: ${level}, resources: [{resources: [limitranges]}]}]}`,
    },
  });

/** The part of a control plane's `bootstrap` that turns the audit log on. */
export const AUDITED = {
  files: { [POLICY]: { secret: { name: "audit", key: "policy" } } },
  apiServer: {
    certSans: ["api.example.com"],
    extraArgs: { "audit-policy-file": POLICY, "audit-log-path": "/var/log/audit-k8s/log" },
    extraVolumes: [
      { name: "policy", hostPath: "/etc/kubernetes/audit", mountPath: "/etc/kubernetes/audit", readOnly: true },
      { name: "log", hostPath: "/var/log/audit-k8s", mountPath: "/var/log/audit-k8s", pathType: "DirectoryOrCreate" },
    ],
  },
};

/** Waits until the API server on that host logs at this level. */
export function auditsAt(cluster, host, level) {
  return eventually(async () => {
    await cluster.kubectl(["get", "limitranges"]);
    assert.match(await host.sh("tail -1 /var/log/audit-k8s/log"), new RegExp(`"level":"${level}"`));
  }, LONG_MS);
}
