// biome-ignore-all lint/suspicious/noTemplateCurlyInString: clusterctl's placeholders have that form.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { parseAllDocuments, stringify } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { Blueprint } from "../../libs/model/cluster/blueprint.js";
import { printSection } from "../../libs/model/manifest/print.js";
import { formatProblem, InvalidManifestError } from "../../libs/model/manifest/source.js";
import { yamlText } from "../../libs/model/manifest/yaml-text.js";
import { Dice } from "../../test/support/dice.js";
import { sampleSize } from "../../test/support/sample-size.js";
import { convert } from "./convert.js";

const API = "cluster.x-k8s.io/v1beta1";
const toYaml = (documents) => documents.map((each) => stringify(each, { aliasDuplicateObjects: false })).join("---\n");
const fixture = (name) => readFileSync(packageFile(`test/fixtures/cluster-api/${name}`), "utf8");

/** Converts the text and reads the result as `oakum validate` does, so every test also shows that it is valid. */
async function importText(text, environment = {}) {
  const { manifests, findings } = await convert([{ file: "in.yaml", bytes: Buffer.from(text) }], environment);
  const printed = manifests.map((manifest) => yamlText(manifest)).join("---\n");
  const { entries } = await readManifest([{ file: "out", bytes: Buffer.from(printed) }], { partial: false });

  const all = (kind) => entries.filter((entry) => entry.kind.name === kind).map(({ resource }) => resource);
  const [clusterClass] = all("ClusterClass");
  const [cluster] = all("Cluster");

  /** Returns the patched bootstrap settings of a group of the first cluster. Group 0 is the control plane. */
  function bootstrap(index) {
    const blueprint = new Blueprint(cluster, clusterClass.spec);
    const section = blueprint.sectionOf(blueprint.groups[index], cluster.spec.version, 1);
    return printSection("oakum.topology.v1.GroupClass", section).bootstrap ?? {};
  }

  return { all, clusterClass, cluster, bootstrap, printed, findings, report: findings.map(formatProblem).join("\n") };
}

const workerClass = (name) => ({
  class: name,
  template: { bootstrap: { ref: { kind: "KubeadmConfigTemplate", name: "w" } } },
});

function clusterOf(name, topology = {}, spec = {}) {
  const workers = { machineDeployments: [{ class: "w", name: "a" }] };
  const fullTopology = { class: "c", version: "v1.33.4", workers, ...topology };
  return { apiVersion: API, kind: "Cluster", metadata: { name }, spec: { topology: fullTopology, ...spec } };
}

/** Returns a class, its two kubeadm templates and a cluster. Each option adds fields to one of them. */
function documentsWith({ classSpec = {}, controlPlane = {}, worker = {}, topology = {}, clusterSpec = {} } = {}) {
  const spec = {
    controlPlane: { ref: { kind: "KubeadmControlPlaneTemplate", name: "cp" } },
    workers: { machineDeployments: [workerClass("w")] },
    ...classSpec,
  };
  return [
    { apiVersion: API, kind: "ClusterClass", metadata: { name: "c" }, spec },
    {
      kind: "KubeadmControlPlaneTemplate",
      metadata: { name: "cp" },
      spec: { template: { spec: { kubeadmConfigSpec: controlPlane } } },
    },
    { kind: "KubeadmConfigTemplate", metadata: { name: "w" }, spec: { template: { spec: worker } } },
    clusterOf("one", topology, clusterSpec),
  ];
}

const importWith = (parts, environment) => importText(toYaml(documentsWith(parts)), environment);
const registration = (nodeRegistration) => ({ joinConfiguration: { nodeRegistration } });
const variable = (name, openAPIV3Schema, required) => ({ name, required, schema: { openAPIV3Schema } });
const namesOf = (items) => items.map((item) => item.name ?? item.metadata.name);
const FLAGS = "joinConfiguration/nodeRegistration/kubeletExtraArgs";

function patchOf(name, selector, pathPrefix, operations) {
  const jsonPatches = operations.map(({ path, ...rest }) => ({ op: "add", path: pathPrefix + path, ...rest }));
  return { name, definitions: [{ selector, jsonPatches }] };
}

function controlPlanePatch(name, operations) {
  const selector = { kind: "KubeadmControlPlaneTemplate", matchResources: { controlPlane: true } };
  return patchOf(name, selector, "/spec/template/spec/kubeadmConfigSpec/", operations);
}

function workerPatch(name, operations, classNames = ["w"]) {
  const selector = { kind: "KubeadmConfigTemplate", matchResources: { machineDeploymentClass: { names: classNames } } };
  return patchOf(name, selector, "/spec/template/spec/", operations);
}

test("an input that converts completely has no findings", async () => {
  assert.equal((await importWith()).report, "");
});

test("names are made valid and distinct, a valid name is kept, and references are updated", async () => {
  const long = "x".repeat(70);
  const names = ["a.b", "a-b", "A_B", `${long}1`, `${long}2`, "control-plane", "日本"];
  const documents = documentsWith({
    classSpec: {
      workers: { machineDeployments: ["w.1", "w-1"].map(workerClass) },
      patches: [workerPatch("only dotted", [{ path: `${FLAGS}/v`, value: "2" }], ["w.*"])],
    },
    topology: {
      class: "C.v1",
      workers: { machineDeployments: names.map((name, index) => ({ name, class: index === 0 ? "w.1" : "w-1" })) },
    },
  });
  documents[0].metadata.name = "C.v1";
  documents[3].metadata = { name: "one.example", namespace: "Team.A" };
  const { cluster, clusterClass, bootstrap, findings } = await importText(toYaml(documents));
  const groups = cluster.spec.workers.deployments;
  assert.deepEqual(namesOf(groups), [
    "a-b-2",
    "a-b",
    "a-b-3",
    "x".repeat(63),
    `${"x".repeat(61)}-2`,
    "control-plane-2",
    "imported",
  ]);
  assert.deepEqual(
    [cluster.metadata.name, cluster.metadata.project, cluster.spec.class],
    ["one-example", "team-a", "c-v1"],
  );
  assert.deepEqual(
    [groups[0].class, groups[1].class, clusterClass.spec.patches[0].name],
    ["w-1-2", "w-1", "only-dotted"],
  );
  assert.deepEqual([bootstrap(1), bootstrap(2)], [{ kubeletExtraArgs: { v: "2" } }, {}]);
  assert.deepEqual(
    findings.map(({ kind }) => kind),
    Array(11).fill("changed"),
  );
});

for (const [name, schema, value, wantFinding] of [
  ["a format on an integer", { type: "integer", format: "int32" }, 4, /\.format: is not for the type integer$/],
  ["a format on a number", { type: "number", format: "double" }, 1.5, /\.format: /],
  ["a format that only Kubernetes has", { type: "string", format: "cidr" }, "10.0.0.0/8", /\.format: /],
  ["a pattern that RE2 cannot read", { type: "string", pattern: "^(?=a)" }, "a", /\.pattern: /],
  ["a default that breaks its schema", { type: "integer", minimum: 2, default: 1 }, 3, /\.default: /],
  ["a keyword with no equivalent", { type: "string", oneOf: [{ minLength: 1 }] }, "a", /\.oneOf/],
  ["a bound too large to store", { type: "string", maxLength: 2 ** 40 }, "a", /\.maxLength: /],
  ["int-or-string", { "x-kubernetes-int-or-string": true }, "50%", /is given the type string/],
  ["an open object with no type", { "x-kubernetes-preserve-unknown-fields": true }, { a: 1 }, /the type object/],
  ["additionalProperties as a switch", { type: "object", additionalProperties: true }, { a: 1 }, /^$/],
]) {
  test(`a variable keeps its value despite ${name}`, async () => {
    const parts = {
      classSpec: { variables: [variable("v", schema)] },
      topology: { variables: [{ name: "v", value }] },
    };
    const { cluster, report } = await importWith(parts);
    assert.deepEqual(cluster.spec.variables, { v: value });
    assert.match(report, wantFinding);
  });
}

const GOOD_FILE = { path: "/etc/good", content: "{{ .Go }} template" };

for (const [name, file, wantFinding] of [
  ["a placeholder", { path: "/dev/null" }, /is only a placeholder/],
  ["a path in /proc", { path: "/proc/sys/vm/swappiness" }, /hold no regular files/],
  ["a relative path", { path: "etc/a" }, /starts with \//],
  ["no path", { content: "a" }, /starts with \//],
  ["a path in the agent's folder", { path: "/etc/oakum-agent/a" }, /agent's own folder/],
  ["a symbolic mode", { path: "/etc/a", permissions: "u=rw" }, /mode: the value is not an octal mode/],
  ["an owner that is no account", { path: "/etc/a", owner: "a b:c" }, /owner: /],
  ["binary content", { path: "/etc/a", encoding: "base64", content: "/wD+" }, /is not text/],
  ["content to append", { path: "/etc/a", append: true, content: "a" }, /is appended to/],
  ["a later one at its path", { path: "/etc//good", content: "first" }, /is given again further down/],
  ["cloud-init's data", { path: "/etc/a", content: "id={{ ds.meta_data.instance_id }}" }, /only cloud-init/],
  ["kube-vip's name", { path: "/etc/kubernetes/manifests/kube-vip.yaml" }, /holds the API's address/],
  [
    "kube-vip's image",
    { path: "/etc/kubernetes/manifests/lb.yaml", content: "image: a/kube-vip:1" },
    /holds the API's/,
  ],
  [
    "the kubelet's cloud flag",
    { path: "/etc/default/kubelet", content: "A=--cloud-provider=external" },
    /cloud controller/,
  ],
  ["the old machines' network", { path: "/etc/netplan/50.yaml" }, /could cut off/],
  ["an unset variable", { path: "/etc/a", content: "${UNSET}" }, /uses \$\{UNSET\}, which is not set/],
  ["a shell's expansion", { path: "/etc/a", content: "${A%.*}" }, /in a form that is not filled in/],
]) {
  test(`a file with ${name} is left out, and the other file is kept`, async () => {
    const { bootstrap, report, findings } = await importWith({ worker: { files: [file, GOOD_FILE] } });
    assert.deepEqual(bootstrap(1).files, { "/etc/good": { state: "present", content: GOOD_FILE.content } });
    assert.deepEqual(
      findings.map(({ field }) => field),
      ["KubeadmConfigTemplate w: spec.template.spec.files[0]"],
    );
    assert.match(report, wantFinding);
  });
}

test("encoded files are decoded", async () => {
  const files = [
    { path: "/a", encoding: "base64", content: btoa("one") },
    { path: "/b", encoding: "gzip+base64", content: gzipSync("two").toString("base64") },
  ];
  const { bootstrap } = await importWith({ worker: { files } });
  assert.deepEqual(
    Object.values(bootstrap(1).files).map(({ content }) => content),
    ["one", "two"],
  );
});

for (const [name, value] of [
  ["provider-id", "openstack:///{{ v1.instance_id }}"],
  ["cloud-provider", "external"],
  ["cloud-config", "/etc/cloud.conf"],
  ["node-labels", "zone={{ ds.meta_data.zone }}"],
  ["node-labels", "id=$${COREOS_ID}"],
  ["node-ip", "192.0.2.1"],
  ["config", "/etc/kubelet.yaml"],
  ["register-with-taints", "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"],
  ["--dashes", "1"],
]) {
  test(`the flag ${name}=${value} is left out, whether a template, a patch or a variable sets it`, async () => {
    const path = `${FLAGS}/${name}`;
    const worker = registration({ kubeletExtraArgs: { v: "2" } });
    const variables = [variable("x", { type: "string", default: value })];
    for (const parts of [
      { worker: registration({ kubeletExtraArgs: { [name]: value, v: "2" } }) },
      {
        worker: registration({
          kubeletExtraArgs: [
            { name, value },
            { name: "v", value: "2" },
          ],
        }),
      },
      { worker, classSpec: { patches: [workerPatch("p", [{ path, value }])] } },
      { worker, classSpec: { patches: [workerPatch("p", [{ path: `${FLAGS}/-`, value: { name, value } }])] } },
      { worker, classSpec: { variables, patches: [workerPatch("p", [{ path, valueFrom: { variable: "x" } }])] } },
    ]) {
      const { bootstrap, findings, report } = await importWith(parts);
      assert.deepEqual(bootstrap(1), { kubeletExtraArgs: { v: "2" } });
      assert.deepEqual(
        findings.map(({ kind }) => kind),
        ["leftOut"],
        report,
      );
    }
  });
}

test("a flag and a mount are left out with the file that they need, and a missing file is reported", async () => {
  const apiServer = {
    extraArgs: {
      "encryption-provider-config": "/keys/config",
      "oidc-ca-file": "/etc/oidc.crt",
      "audit-log-path": "/var/log/a",
    },
    extraVolumes: [{ name: "keys", hostPath: "/etc/keys", mountPath: "/keys", pathType: "Directory" }],
  };
  const files = [{ path: "/etc/keys/config", contentFrom: { secret: { name: "keys", key: "config" } } }];
  const { bootstrap, report } = await importWith({ controlPlane: { clusterConfiguration: { apiServer }, files } });
  assert.deepEqual(bootstrap(0), {
    apiServer: { extraArgs: { "audit-log-path": "/var/log/a", "oidc-ca-file": "/etc/oidc.crt" } },
  });
  assert.match(report, /encryption-provider-config: needs \/etc\/keys\/config, which is left out/);
  assert.match(report, /oidc-ca-file: needs \/etc\/oidc.crt on the hosts/);
});

test("settings that depend on a patch are left out when that patch is", async () => {
  const args = "clusterConfiguration/apiServer/extraArgs";
  const patches = [
    controlPlanePatch("issuer", [
      { op: "replace", path: `${args}/oidc-issuer-url`, valueFrom: { template: "{{ .url }}" } },
    ]),
    controlPlanePatch("file", [
      { path: "files/-", valueFrom: { template: "path: /etc/pss.yaml\ncontent: {{ .pss }}" } },
    ]),
    controlPlanePatch("flag", [{ path: `${args}/admission-control-config-file`, value: "/etc/pss.yaml" }]),
    { ...controlPlanePatch("sometimes", [{ path: `${args}/v`, value: "9" }]), enabledIf: "{{ .debug }}" },
  ];
  const controlPlane = {
    clusterConfiguration: { apiServer: { extraArgs: { "oidc-issuer-url": "REPLACE_ME", v: "2" } } },
  };
  const { bootstrap, report } = await importWith({ classSpec: { patches }, controlPlane });
  assert.deepEqual(bootstrap(0), { apiServer: { extraArgs: { v: "2" } } });
  assert.match(report, /oidc-issuer-url: only a placeholder for the patch issuer/);
  assert.match(report, /the whole patch flag: needs \/etc\/pss.yaml/);
});

test("patches keep their meaning: they replace whole maps, add a taint once, and see versions with a v", async () => {
  const taint = { key: "a", effect: "NoSchedule" };
  const operations = [
    { path: "clusterConfiguration/apiServer/extraArgs", value: { b: "2" } },
    { path: "clusterConfiguration/dns", value: { imageTag: "1.10" } },
    { path: "clusterConfiguration/etcd/local/imageTag", valueFrom: { variable: "builtin.controlPlane.version" } },
    { op: "remove", path: "clusterConfiguration/scheduler/extraArgs/a" },
    { path: "initConfiguration/nodeRegistration/taints/-", value: taint },
    { path: "joinConfiguration/nodeRegistration/taints/-", value: taint },
    { path: "files/-", value: { path: "/b", content: "b" } },
  ];
  const component = { extraArgs: { a: "1" } };
  const clusterConfiguration = { apiServer: component, scheduler: component, dns: { imageRepository: "old" } };
  const controlPlane = { clusterConfiguration, files: [{ path: "/a", content: "a" }] };
  const { bootstrap, report } = await importWith({
    classSpec: { patches: [controlPlanePatch("p", operations)] },
    controlPlane,
  });
  assert.equal(report, "");
  assert.deepEqual(bootstrap(0), {
    apiServer: { extraArgs: { b: "2" } },
    scheduler: {},
    etcd: { imageTag: "v1.33.4" },
    dns: { imageTag: "1.10" },
    taints: [taint],
    files: { "/a": { state: "present", content: "a" }, "/b": { content: "b" } },
  });
});

test("a patch that makes a cluster invalid is left out, and the group and the other patches are kept", async () => {
  const patches = [
    workerPatch("before", [{ path: `${FLAGS}/a`, value: "1" }]),
    workerPatch("unset", [{ path: `${FLAGS}/b`, valueFrom: { variable: "x" } }]),
    workerPatch("relative", [{ path: "files/-", value: { path: "a", content: "" } }]),
    workerPatch("after", [{ path: `${FLAGS}/c`, value: "3" }]),
  ];
  const classSpec = { patches, variables: [variable("x", { type: "string" }, true)] };
  const { bootstrap, report } = await importWith({
    classSpec,
    topology: { variables: [{ name: "x", value: "${X}" }] },
  });
  assert.deepEqual(bootstrap(1), { kubeletExtraArgs: { a: "1", c: "3" } });
  assert.match(
    report,
    /the whole patch unset: Cluster one fails.*\n.*patch relative: .*\n.*required: .*\n.*uses \$\{X\}/,
  );
});

test("taints and node labels keep their effect on a node", async () => {
  const controlPlaneTaint = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" };
  const untainted = await importWith({ controlPlane: registration({ taints: [] }) });
  assert.deepEqual(untainted.clusterClass.spec.controlPlane.roles, ["control-plane", "worker"]);

  const startupTaint = { key: "node.cilium.io/agent-not-ready", effect: "NoExecute" };
  const group = workerClass("w");
  group.template.metadata = { labels: { "node-role.kubernetes.io/web": "", team: "a" } };
  const classSpec = { workers: { machineDeployments: [group] } };
  const tainted = await importWith({
    controlPlane: registration({ taints: [controlPlaneTaint, startupTaint] }),
    classSpec,
  });
  assert.deepEqual([tainted.clusterClass.spec.controlPlane.roles, tainted.bootstrap(0)], [["control-plane"], {}]);
  assert.deepEqual(tainted.bootstrap(1), { nodeLabels: { "node-role.kubernetes.io/web": "" } });
  assert.match(tainted.report, /taints\[1\]: nothing in the imported cluster would take this taint off/);
});

test("a cluster's invalid fields are changed or left out one by one", async () => {
  const check = { maxUnhealthy: "most", unhealthyConditions: [{ type: "Ready", status: "Unknown", timeout: "5m" }] };
  const groups = [
    { class: "w", name: "a", replicas: 2, failureDomain: "a/b", machineHealthCheck: check, nodeDrainTimeout: "soon" },
    { class: "missing", name: "b" },
  ];
  const { cluster, findings } = await importWith({
    topology: {
      controlPlane: { replicas: 2 },
      workers: { machineDeployments: groups },
      variables: [{ name: "x", value: 1 }],
    },
    clusterSpec: {
      clusterNetwork: { pods: { cidrBlocks: ["10.200.0.0/16"] }, services: { cidrBlocks: ["11.0.0.0/8"] } },
    },
  });
  assert.deepEqual(printSection("oakum.topology.v1.ClusterSpec", cluster.spec), {
    class: "c",
    version: "1.33.4",
    network: { pods: ["10.200.0.0/16"] },
    controlPlane: { replicas: 3 },
    workers: { deployments: [{ name: "a", class: "w", replicas: 2 }] },
  });
  assert.equal(findings.length, 7);
});

test("a health check without a limit is reported as getting oakum's default", async () => {
  const machineHealthCheck = { unhealthyConditions: [{ type: "Ready", status: "Unknown", timeout: "5m" }] };
  const { report } = await importWith({ topology: { controlPlane: { machineHealthCheck } } });
  assert.match(report, /machineHealthCheck: had no limit, and now has oakum's default maxUnhealthy/);
});

test("a cluster that cannot be imported is reported, and the others are imported", async () => {
  const { all, report } = await importText(
    toYaml([
      ...documentsWith(),
      clusterOf("one"),
      clusterOf("classless", { class: "none" }),
      clusterOf("vague", { version: "v1.33" }),
      { apiVersion: API, kind: "Cluster", metadata: { name: "by-hand" }, spec: {} },
      { ...clusterOf("ancient"), apiVersion: "cluster.x-k8s.io/v1alpha4" },
      clusterOf("two"),
    ]),
  );
  assert.deepEqual(namesOf(all("Cluster")), ["one", "two"]);
  assert.match(
    report,
    /declared twice.*\n.*none is not in the files.*\n.*patch number.*\n.*no spec.topology.*\n.*v1beta2 are read$/,
  );
});

test("a template that is missing is reported at the reference to it", async () => {
  const { cluster, report } = await importText(
    toYaml(documentsWith().filter(({ kind }) => kind !== "KubeadmConfigTemplate")),
  );
  assert.deepEqual(namesOf(cluster.spec.workers.deployments), ["a"]);
  assert.match(report, /^in.yaml:15:13: .*bootstrap.ref: KubeadmConfigTemplate w is not in the files/);
});

test("an export is read as it is, and its class goes into each project that uses it", async () => {
  const { all, clusterClass, cluster, report } = await importText(fixture("export/all.yaml"), { HOME: "/root" });
  assert.deepEqual(
    all("ClusterClass").map(({ metadata }) => metadata.project),
    ["shops", "depots"],
  );
  assert.equal(
    clusterClass.spec.workers.pools[0].bootstrap.files["/usr/local/bin/whereami"].content,
    "echo ${HOME} $$",
  );
  assert.equal(cluster.spec.version, "1.33.4");
  assert.match(report, /metadata.resourceVersion: was set by the old API server, like metadata.uid, status/);
  assert.match(report, /set up by kubeadm with its defaults, not by RKE2ControlPlaneTemplate/);
});

test("the API's address is found through a variable or a simple template", async () => {
  const variables = [
    variable("api", {
      type: "object",
      properties: { ip: { type: "string" }, port: { type: "integer", default: 8443 } },
    }),
  ];
  const path = "/spec/template/spec/controlPlaneEndpoint";
  for (const jsonPatches of [
    [{ op: "add", path, valueFrom: { template: "host: '{{ .api.ip }}'\nport: {{ .api.port }}" } }],
    [
      { op: "add", path: `${path}/host`, valueFrom: { variable: "api.ip" } },
      { op: "add", path: `${path}/port`, valueFrom: { variable: "api.port" } },
    ],
  ]) {
    const patches = [{ name: "p", definitions: [{ selector: { kind: "RackClusterTemplate" }, jsonPatches }] }];
    const topology = { variables: [{ name: "api", value: { ip: "192.0.2.9" } }] };
    const { cluster, report } = await importWith({ classSpec: { variables, patches }, topology });
    assert.deepEqual(cluster.spec.endpoint, { address: "192.0.2.9", port: 8443, via: "" });
    assert.match(report, /will hold 192.0.2.9/);
  }
});

test("positions are those of the user's file, also after values of several lines", async () => {
  const text = `# \${LONG}\n${toYaml(documentsWith())}  extra: {a: \${SHORT:=\${INNER}-x}, b: 1}\n  clusterNetwork: {serviceDomain: "\${LONG}", typo: 1}\n`;
  const { findings } = await importText(text, { LONG: "a\n    #\n    #b", INNER: "i" });
  const lines = text.split("\n");
  assert.deepEqual(
    findings.map(({ at }) => lines[at.line - 1].slice(at.column - 1).split(":")[0]),
    ["extra", "serviceDomain", "typo"],
  );
});

test("the findings show no value that could be a secret", async () => {
  const secret = "hunter 2!";
  const documents = documentsWith({
    worker: { files: [{ path: "/dev/shm/a", content: "${PASSWORD}" }], users: [{ name: "a", passwd: "${PASSWORD}" }] },
    classSpec: { variables: [variable("x", { type: "integer" })] },
    topology: {
      controlPlane: { metadata: { labels: { a: "${PASSWORD}" } }, replicas: "${PASSWORD}" },
      variables: [{ name: "x", value: "${PASSWORD}" }],
    },
  });
  documents.push({ kind: "Secret", metadata: { name: "s" }, stringData: { password: "${PASSWORD}" } });
  const { report, findings, printed } = await importText(toYaml(documents), { PASSWORD: secret });
  assert.equal(findings.length, 6, report);
  assert.doesNotMatch(report + printed, /hunter/);
});

/** Values that `damage` puts in place of valid ones. */
const ODD_VALUES = [
  null,
  "",
  "A.b_C",
  "x".repeat(300),
  "${UNSET}",
  "{{ v1.id }}",
  "a\nb",
  "/dev/null",
  "__proto__",
  "*",
  "-",
  0,
  -1,
  2,
  1.5,
  2 ** 40,
  true,
  [],
  {},
  [null],
  [[1]],
  ["a", "a"],
  { a: { b: 1 } },
];

/** Returns every field and list item under a value, each as its holder and its key. */
function findFields(holder) {
  if (typeof holder !== "object" || holder === null) return [];
  return Object.keys(holder).flatMap((key) => [[holder, key], ...findFields(holder[key])]);
}

/** Makes one random change: it repeats a list item, deletes a field, or sets a field to an unexpected value. */
function damage(documents, dice) {
  const fields = findFields(documents);
  if (fields.length === 0) return;
  const [holder, key] = dice.pick(fields);
  const [otherHolder, otherKey] = dice.pick(fields);
  const value = structuredClone(dice.oneIn(4) ? otherHolder[otherKey] : dice.pick(ODD_VALUES));

  if (Array.isArray(holder) && dice.oneIn(2)) {
    holder.push(structuredClone(holder[key]));
  } else if (dice.oneIn(6)) {
    delete holder[key];
  } else {
    const usesOtherKey = !Array.isArray(holder) && dice.oneIn(6);
    holder[usesOtherKey ? otherKey : key] = value;
  }
}

test("damaged files import as something valid, or fail at a position in the file", async () => {
  const template = `${fixture("template/class.yaml")}---\n${fixture("template/cluster.yaml")}`.replace(
    /\$\{POD_CIDR:=(.*)\}/,
    "$1",
  );
  const originals = [template, fixture("export/all.yaml")].map((text) =>
    parseAllDocuments(text).map((each) => each.toJS()),
  );

  const runs = sampleSize(200);
  let imported = 0;
  for (let seed = 1; seed <= runs; seed++) {
    const dice = new Dice(seed);
    const documents = structuredClone(dice.pick(originals));
    for (let count = dice.below(4); count >= 0; count--) damage(documents, dice);
    const text = toYaml(documents);

    let report;
    try {
      const result = await importText(text, { CLUSTER_NAME: "one", KUBERNETES_VERSION: "v1.33.4" });
      assert.doesNotMatch(result.printed, /UNSET|\uE000/);
      report = result.report;
      imported++;
    } catch (error) {
      assert.ok(error instanceof InvalidManifestError, `seed ${seed}: ${error.stack}`);
      report = error.message;
    }

    for (const [, file, line, column] of report.matchAll(/^([\w.]+):(\d+):(\d+): /gm)) {
      assert.ok(file === "in.yaml" && text.split("\n")[line - 1]?.length >= column - 1, `seed ${seed}: ${report}`);
    }
    assert.match(report, /^in\.yaml:/, `seed ${seed}`);
  }
  assert.ok(imported > runs * 0.7, `only ${imported} of ${runs} imported`);
});
