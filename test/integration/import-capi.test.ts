// `oakum import capi` from end to end: its output is applied, and the clusters become Ready on simulated hosts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parseAllDocuments } from "yaml";
import { runInWorker } from "../support/commands.js";
import { Oakum } from "../support/oakum.js";

/** Returns one class and one cluster, written in the given version of Cluster API. */
function capiFiles(version) {
  const either = (beta1, beta2) => (version === "v1beta1" ? beta1 : beta2);
  const ref = (kind, name) => `${either("ref", "templateRef")}: {kind: ${kind}, name: ${name}}`;
  const flags = (name, value) => either(`{${name}: "${value}"}`, `[{name: ${name}, value: "${value}"}]`);
  const parts = `bootstrap: {${ref("KubeadmConfigTemplate", "w")}}, infrastructure: {${ref("MetalMachineTemplate", "w")}}`;
  const check = either(
    "machineHealthCheck: {maxUnhealthy: 40%, nodeStartupTimeout: 20m, unhealthyConditions: [{type: Ready, status: Unknown, timeout: 90s}]}",
    "healthCheck: {remediation: {triggerIf: {unhealthyLessThanOrEqualTo: 40%}}, checks: {nodeStartupTimeoutSeconds: 1200, unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 90}]}}",
  );
  const patch = (name, operation) =>
    `{name: ${name}, definitions: [{selector: {kind: KubeadmControlPlaneTemplate, matchResources: {controlPlane: true}}, jsonPatches: [{op: add, ${operation}}]}]}`;
  const settings = "/spec/template/spec/kubeadmConfigSpec/clusterConfiguration";
  return `
apiVersion: cluster.x-k8s.io/${version}
kind: ClusterClass
metadata: {name: metal}
spec:
  controlPlane: {${ref("KubeadmControlPlaneTemplate", "cp")}}
  workers:
    machineDeployments: [{class: w, ${either(`template: {${parts}}`, parts)}, ${check}}]
  variables: [{name: tag, required: true, schema: {openAPIV3Schema: {type: string, default: 3.50}}}]
  patches:
    - ${patch("etcd", `path: ${settings}/etcd/local/imageTag, valueFrom: {variable: tag}`)}
    - ${patch("san", `path: ${settings}/apiServer/certSANs/-, value: api.example.com`)}
    - ${patch("templated", `path: ${settings}/dns, valueFrom: {template: "imageTag: {{ .tag }}"}`)}
---
kind: KubeadmControlPlaneTemplate
metadata: {name: cp}
spec: {template: {spec: {kubeadmConfigSpec: {
  clusterConfiguration: {apiServer: {extraArgs: ${flags("audit-log-maxage", 7)}}},
  files: [{path: /etc/a.conf, content: "$\${kept}", permissions: "0640", owner: "root:adm"}],
  preKubeadmCommands: [echo hello]}}}}
---
kind: KubeadmConfigTemplate
metadata: {name: w}
spec: {template: {spec: {joinConfiguration: {nodeRegistration: {kubeletExtraArgs: ${flags("max-pods", 50)}}}}}}
---
{kind: MetalMachineTemplate, metadata: {name: w}, spec: {template: {spec: {plan: large}}}}
---
{kind: ConfigMap, metadata: {name: cni}}
---
apiVersion: cluster.x-k8s.io/${version}
kind: Cluster
metadata: {name: "\${NAME}", namespace: team}
spec:
  clusterNetwork: {pods: {cidrBlocks: \${PODS:=["10.244.0.0/16"]}}}
  topology:
    ${either("class: metal", "classRef: {name: metal}")}
    version: v1.33.4
    workers:
      machineDeployments:
        - {class: w, name: a, replicas: 2, failureDomain: north, metadata: {annotations: {topology.cluster.x-k8s.io/defer-upgrade: ""}}}
---
`;
}

const runImport = (input, env = { NAME: "one" }, ...args) =>
  runInWorker(["import", "capi", "-f", "-", ...args], { input, env });

test("both API versions give the same manifests, list the rest, and become Ready", async (t) => {
  const older = await runImport(capiFiles("v1beta1"));
  const newer = await runImport(capiFiles("v1beta2"));
  assert.deepEqual([older.code, newer], [0, older], older.stderr);
  assert.deepEqual(older.stderr.trim().split("\n"), [
    "From the environment: NAME",
    "Not carried over:",
    "  <stdin>:13:7: ClusterClass metal: spec.patches[2]: the whole patch templated, as it has a Go template; write it again with a CEL expression",
    "  <stdin>:20:3: KubeadmControlPlaneTemplate cp: spec.template.spec.kubeadmConfigSpec.preKubeadmCommands: oakum runs no commands; it installs Kubernetes itself, and a HostProfile declares the rest",
    "  <stdin>:26:1: MetalMachineTemplate w: describes the old platform; machines come from oakum's own providers",
    "  <stdin>:28:1: ConfigMap cni: no class uses it, or its kind has no equivalent",
  ]);
  const [, , clusterClass, cluster] = parseAllDocuments(older.stdout).map((document) => document.toJS());
  const { healthCheck, bootstrap } = clusterClass.spec.workers.deployments[0];
  assert.deepEqual(healthCheck, {
    maxUnhealthy: "40%",
    startupTimeout: "20m",
    unhealthyConditions: [{ type: "Ready", status: "Unknown", timeout: "1m30s" }],
  });
  assert.deepEqual(
    [bootstrap, cluster.spec.workers.deployments[0].deferUpgrade],
    [{ kubeletExtraArgs: { "max-pods": "50" } }, true],
  );
  assert.equal((await runInWorker(["validate", "-f", "-"], { input: older.stdout })).code, 0);

  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  await oakum.converge(older.stdout, "2m");
  const [first, ...workers] = (await oakum.list("machines", "-p", "team")).reverse();
  assert.deepEqual(first.spec.bootstrap, {
    apiServer: { extraArgs: { "audit-log-maxage": "7" }, certSans: ["api.example.com"] },
    etcd: { imageTag: "3.50" },
    files: { "/etc/a.conf": { state: "present", content: `$\{kept}`, mode: "0640", owner: "root", group: "adm" } },
  });
  assert.deepEqual(
    workers.map(({ status }) => `${status.zone} ${status.version}`),
    ["north 1.33.4", "north 1.33.4"],
  );
});

test("files with no cluster that can be imported are refused at the cause, and print nothing", async () => {
  const text = capiFiles("v1beta2");
  const withoutClass = text.replace("{name: metal}\n    version", "{name: none}\n    version");
  const cases = [
    [await runImport(text, {}), /^<stdin>:32:12: Cluster \S+: metadata.name: uses \$\{NAME\}, which is not set/],
    [await runImport(withoutClass), /^<stdin>:36:16: .* ClusterClass none is not in the files/],
    [await runImport("a: [\n"), /^<stdin>:2:1: document: not valid YAML/],
    [await runImport("kind: Pod\n"), /^<stdin>:1:1: .*no Cluster API ClusterClass or Cluster/],
    [await runImport(text, { NAME: "one" }, "--provider", "My Rack"), /--provider: "My Rack" is not a name/],
  ];
  for (const [{ code, stdout, stderr }, message] of cases) {
    assert.deepEqual({ code, stdout }, { code: 2, stdout: "" }, stderr);
    assert.match(stderr, message);
  }
});

test("with --provider, no Provider is printed, and a missing address is pointed out", async () => {
  const { stdout, stderr } = await runImport(capiFiles("v1beta2"), { NAME: "one" }, "--provider", "rack");
  assert.match(stdout, /^(?!.*kind: Provider).*provider: rack/s);
  assert.match(stderr, /Check before you apply:\n {2}<stdin>:33:1: Cluster one: spec: has no address for its API/);
});
