// Tests how a class and a cluster combine (variables, patches and metadata), and which combinations are refused.
import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

const clusterClass = (more = {}) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: {
    deployments: ["small-a", "small-b", "big"].map((name) => ({ name, machine: MACHINE })),
    pools: { name: "p", machine: MACHINE },
  },
  ...more,
});
const topology = (more = {}, ...groups) => ({ version: "1.34.1", workers: { deployments: groups }, ...more });
const patch = (operations, more = {}) => ({ name: "p", target: { controlPlane: true }, operations, ...more });
const withVariable = (schema, more = {}) => ({ variables: { name: "v", schema, ...more } });

test("defaults, overrides, built-ins and ordered patches decide each group's machines", async () => {
  const cluster = new TestCluster();
  const flag = (name, valueFrom) => ({ op: "add", path: `/bootstrap/kubeletExtraArgs/${name}`, valueFrom });
  const size = {
    type: "object",
    default: {},
    properties: { cores: { type: "integer", default: 2 }, tier: { type: "string", default: "low" } },
  };
  await cluster.apply(
    clusterClass({
      variables: [
        { name: "size", schema: size },
        { name: "extra", schema: { type: "string" } },
      ],
      patches: [
        {
          name: "size",
          target: { deployments: "small-*" },
          operations: { op: "add", path: "/machine/constraints/cores", valueFrom: { expression: "size.cores * 2" } },
        },
        {
          name: "flags",
          target: { deployments: "*" },
          operations: [
            flag("tier", { variable: "size.tier" }),
            flag("who", { expression: "builtin.cluster.name + '/' + builtin.machineDeployment.topologyName" }),
          ],
        },
        {
          name: "later",
          enabledIf: "size.tier == 'high'",
          target: { deployments: "*-b" },
          operations: { op: "remove", path: "/bootstrap/kubeletExtraArgs/who" },
        },
        {
          name: "off",
          enabledIf: "has(variables.extra)",
          target: { deployments: "*" },
          operations: flag("extra", { variable: "extra" }),
        },
        {
          name: "sans",
          target: { controlPlane: true },
          operations: ["-", "0"].map((position) => ({
            op: "add",
            path: `/bootstrap/apiServer/certSans/${position}`,
            value: `san${position}x`,
          })),
        },
        {
          name: "api",
          target: { infrastructure: true },
          operations: {
            op: "add",
            path: "/endpoint/address",
            valueFrom: { expression: "builtin.cluster.name + '.example.com'" },
          },
        },
      ],
    }),
    topology(
      { variables: { size: { cores: 3 } } },
      { name: "a", class: "small-a" },
      { name: "b", class: "small-b", variables: { size: { tier: "high" } } },
      { name: "c", class: "big" },
    ),
  );
  cluster.settle();
  const settingsOf = (group) =>
    cluster.machinesOf(group).map(({ spec }) => [spec.constraints?.cores, spec.bootstrap.kubeletExtraArgs])[0];
  assert.deepEqual(["a", "b", "c"].map(settingsOf), [
    [6, { tier: "low", who: "c/a" }],
    [4, { tier: "high" }],
    [undefined, { tier: "low", who: "c/c" }],
  ]);
  assert.deepEqual(cluster.machinesOf("control-plane")[0].spec.bootstrap.apiServer.certSans, ["san0x", "san-x"]);
  assert.deepEqual(cluster.all(kinds.clusterInfrastructure)[0].spec.endpoint, {
    address: "c.example.com",
    port: 6443,
    via: "",
  });
});

test("labels merge key by key, the cluster's take precedence over the class's, and a change replaces no machine", async () => {
  const cluster = new TestCluster();
  const labelled = (labels) => topology({ controlPlane: { metadata: { labels } } });
  await cluster.apply(
    clusterClass({ controlPlane: { machine: MACHINE, metadata: { labels: { a: "class", b: "class" } } } }),
    labelled({ b: "own", c: "own" }),
  );
  cluster.settle();
  await cluster.apply(undefined, labelled({ b: "new" }));
  assert.deepEqual(cluster.settle(), []);
  assert.deepEqual(cluster.machinesOf("control-plane")[0].metadata.labels, {
    a: "class",
    b: "new",
    "oakum/cluster": "c",
    "oakum/group": "control-plane",
  });
});

test("a value keeps the text that was typed, through a variable, a patch and an export", async () => {
  const text = `{apiVersion: oakum/v1, kind: ClusterClass, metadata: {name: k}, spec: {provisioner: plain, variables: [
    {name: tag, schema: {type: string, default: 1.30, enum: [1.30, 1.4]}}, {name: share, schema: {type: number, default: 1.50, minimum: -0.5}},
    {name: off, schema: {type: boolean, default: false}}, {name: none, schema: {type: string, default: ""}}]}}`;
  const read = async (source) =>
    (await readManifest([{ file: "f", bytes: Buffer.from(source) }], { partial: true })).entries[0];
  const entry = await read(text);
  assert.deepEqual(
    entry.resource.spec.variables.map(({ schema }) => schema.default),
    ["1.30", 1.5, false, ""],
  );
  assert.deepEqual((await read(JSON.stringify(printResource(entry)))).resource, entry.resource);
  assert.deepEqual(kinds.clusterClass.decode(kinds.clusterClass.encode(entry.resource)), entry.resource);
});

const classThatSets = (path, value) => clusterClass({ patches: patch({ op: "add", path, value }) });

/** Each row has a class, a cluster unless the class alone is refused, and the message. */
const refusals = [
  [clusterClass(), { version: "1.34" }, /1.34 needs its patch number/],
  [clusterClass(), topology({ version: "" }), /spec.version: is required/],
  [clusterClass({ versions: ["1.32.0", "1.34.1"] }), topology(), /skips a minor after 1.32.0/],
  [clusterClass({ versions: ["1.33.0"] }), topology(), /1.34.1 is not among the class's versions/],
  [{ provisioner: "plain" }, topology(), /spec.version: is for Kubernetes/],
  [{ provisioner: "kubadm" }, undefined, /not one of plain, kubeadm; did you mean "kubeadm"/],
  [clusterClass(), topology({ controlPlane: { replicas: 2 } }), /must be 1, 3, 5/],
  [clusterClass(), topology({ controlPlane: { strategy: { maxSurge: 0 } } }), /at least 3 with maxSurge 0/],
  [clusterClass({ controlPlane: { machine: MACHINE, roles: "worker" } }), undefined, /must have control-plane/],
  [
    clusterClass(),
    topology({}, { name: "a", class: "big", strategy: { maxSurge: 0, maxUnavailable: "0%" } }),
    /cannot be 0 while maxSurge is/,
  ],
  [
    clusterClass(),
    topology({}, { name: "a", class: "big", healthCheck: { enable: true } }),
    /neither the class nor this defines a check/,
  ],
  [clusterClass(), topology({}, { name: "a", class: "big", zones: "d" }), /Provider lab has no zone "d"/],
  [clusterClass(), topology({ variables: { v: 1 } }), /declares no such variable/],
  [
    clusterClass(withVariable({ type: "integer" }, { required: true })),
    topology(),
    /variables.v: is required by the class/,
  ],
  [
    clusterClass(withVariable({ type: "integer", maximum: 4, exclusiveMaximum: true })),
    topology({ variables: { v: 4 } }),
    /variables.v: must be < 4/,
  ],
  [clusterClass(withVariable({ type: "integer", minimum: 1, default: 0 })), undefined, /default: must be >= 1/],
  [
    clusterClass(withVariable({ type: "object", properties: { size: { type: "string" } } })),
    topology({ variables: { v: { sise: 1 } } }),
    /v.sise: unknown field; did you mean "size"/,
  ],
  [
    clusterClass(withVariable({ type: "string", pattern: "^(a+)+$" })),
    topology({ variables: { v: `${"a".repeat(200)}!` } }),
    /must match pattern/,
  ],
  [
    clusterClass(withVariable({ type: "string", format: "ipv4" })),
    topology({ variables: { v: "x" } }),
    /must match format "ipv4"/,
  ],
  [clusterClass(withVariable({ type: "string", minimum: 1 })), undefined, /is not for the type string/],
  [clusterClass(withVariable({ type: "string" }, { name: "builtin" })), undefined, /cannot name a variable/],
  [classThatSets("/strategy/maxSurge", 1), undefined, /is not a path under \/machine/],
  [classThatSets("/bootstrap/__proto__/x", 1), undefined, /is not a path/],
  [classThatSets("/profiles/3", "x"), undefined, /0 for the front, - for the end/],
  [
    classThatSets("/machine/constraints/coers", 2),
    topology(),
    /the patch p, machine.constraints.coers: unknown field; did you mean "cores"/,
  ],
  [classThatSets("/machine/constraints/cores", 1), topology(), /kubeadm needs 2 cores/],
  [classThatSets("/machine/provider", "other"), topology(), /no Provider named "other"/],
  [
    clusterClass({ patches: patch({ op: "replace", path: "/bootstrap/imageRepository", value: "x" }) }),
    topology(),
    /there is nothing to replace/,
  ],
  [
    clusterClass({ patches: patch({ op: "remove", path: "/machine" }, { enabledIf: "{{ .x }}" }) }),
    undefined,
    /is a Go template/,
  ],
  [clusterClass({ patches: patch({ op: "remove", path: "/machine" }, { enabledIf: "1 +" }) }), undefined, /is not CEL/],
  [
    clusterClass({ patches: patch({ op: "remove", path: "/machine" }, { enabledIf: "'true'" }) }),
    topology(),
    /must give true or false/,
  ],
  [
    clusterClass({
      ...withVariable({ type: "string" }),
      patches: patch({ op: "add", path: "/profiles/-", valueFrom: { variable: "v" } }),
    }),
    topology(),
    /"v" is not set/,
  ],
  [
    clusterClass({ infrastructure: { network: { pods: "10.0.0.0/8" } } }),
    topology(),
    /10.0.0.0\/8 overlaps the services' 10.96.0.0\/12/,
  ],
  [clusterClass(), topology({ network: { services: "10.0.0.0/8" } }), /must be between \/12 and/],
  [clusterClass(), topology({ endpoint: { address: "10.96.0.9" } }), /is inside the cluster's own network/],
  [clusterClass(), topology({ endpoint: { via: "host" } }), /did you mean "hosts"/],
  [clusterClass(), topology({ endpoint: { address: "k.example", via: "hosts" } }), /can hold only an IP address/],
  [clusterClass(), topology({ endpoint: { address: "2001:db8::1" } }), /must be of the family of 10.96/],
  [clusterClass(), topology({ endpoint: { address: "224.0.0.18" } }), /is not one that a host can hold/],
  [clusterClass(), topology({ endpoint: { address: "192.0.2.9", port: 2379 } }), /needs for something else/],
  [clusterClass(), topology({ network: { nodes: "192.0.2.1" } }), /nodes\[0\]: "192.0.2.1" is not a network/],
  [clusterClass(), topology({ network: { nodes: "10.0.0.0/8" } }), /overlaps the cluster's own network/],
  [clusterClass(), topology({ network: { nodes: "2001:db8::/64" } }), /neither pods nor services use/],
  [clusterClass(), topology({ network: { podNetwork: "Own" } }), /must be in lower case/],
  [clusterClass(), topology({ network: { kubeProxy: false } }), /has no Services without it/],
  [clusterClass(), topology({ network: { services: "fd00::/112" } }), /needs a network of the family/],
];

for (const [classSpec, clusterSpec, message] of refusals) {
  test(`admission refuses with: ${message.source}`, async () =>
    assert.match(await new TestCluster().tryApply(classSpec, clusterSpec), message));
}

test("an edit that a running cluster cannot follow is refused, also if it is made to its class", async () => {
  const cluster = new TestCluster();
  const group = { name: "a", class: "big" };
  await cluster.apply(clusterClass(), topology({}, group));
  cluster.settle();
  for (const [classSpec, clusterSpec, message] of [
    [undefined, topology({ network: { pods: "10.245.0.0/16" } }, group), /spec.network: cannot be changed/],
    [undefined, topology({ network: { podNetwork: "own" } }, group), /spec.network: cannot be changed/],
    [undefined, topology({ network: { nodes: "192.0.2.0/24" } }, group), /nodes have taken their addresses/],
    [undefined, topology({ network: { podNetwork: "routed", kubeProxy: true } }, group), /^$/],
    [undefined, topology({ version: "1.36.0" }, group), /skips a minor/],
    [undefined, topology({ workers: { pools: { name: "a", class: "p" } } }), /is one of the cluster's deployments/],
    [{ provisioner: "plain" }, undefined, /cannot be changed from kubeadm/],
    [
      clusterClass({ workers: {} }),
      undefined,
      /Cluster c follows this class, and would break at workers.deployments\[0\].class/,
    ],
    [clusterClass({ versions: ["1.33.0"] }), undefined, /would break at version/],
  ]) {
    assert.match(await cluster.tryApply(classSpec, clusterSpec), message);
  }
});
