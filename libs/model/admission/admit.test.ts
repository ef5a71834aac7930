import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../api/kinds.js";
import { admit } from "./admit.js";

const entry = (kind, name, spec, metadata = {}) => ({
  kind,
  resource: kind.complete({ metadata: { name, project: "default", generation: 1, ...metadata }, spec }),
});

function storeOf(entries) {
  const all = async (kind) => entries.filter((each) => each.kind === kind).map(({ resource }) => resource);
  const get = async (kind, _project, name) => (await all(kind)).find(({ metadata }) => metadata.name === name);
  return { all, get };
}

const machine = { provider: "lab" };
const provider = entry(kinds.provider, "lab", { type: "simulated" });
const clusterClass = (spec = {}) =>
  entry(kinds.clusterClass, "std", {
    provisioner: "kubeadm",
    controlPlane: { machine },
    workers: { deployments: [{ name: "server", machine }] },
    ...spec,
  });
const cluster = (spec = {}) => entry(kinds.cluster, "shop", { class: "std", version: "1.34.3", ...spec });
const hook = (spec = {}) => entry(kinds.hook, "h", { address: "hooks:1", hooks: ["BeforeClusterCreate"], ...spec });
const secret = (data) => entry(kinds.secret, "s", { data });
const subnet = (name, spec) => entry(kinds.subnet, name, spec);
const source = (spec = {}) => entry(kinds.gitSource, "g", { url: "/srv/fleet.git", ...spec });
const patchAt = (op, path) => ({
  patches: [{ name: "p", target: { controlPlane: true }, operations: [{ op, path, value: "x" }] }],
});
const ingress = (name, port) => ({ name, port, targetPort: 8080, address: "192.0.2.9", groups: ["control-plane"] });

// Each row has exactly one problem, which is written as "path: message".
const refused: [name: string, given: object[], stored: object[], problem: RegExp][] = [
  ["a kind that oakum derives", [entry(kinds.host, "h", {})], [], /^kind: oakum makes each Host itself/],
  ["a resource that is given twice", [hook(), hook()], [], /^metadata.name: Hook h is declared twice/],
  [
    "a resource that is being deleted",
    [hook()],
    [entry(kinds.hook, "h", {}, { deletingSince: new Date(0) })],
    /^metadata.name: Hook h is being deleted/,
  ],
  ["a viewer's placeholder", [source({ committer: { name: "(hidden-by-oakum)" } })], [], /^spec.committer.name: has/],
  ["a reference to nothing", [hook({ token: { name: "s", key: "k" } })], [], /^spec.token.*no Secret named "s"/],
  [
    "a Secret that loses an entry in use",
    [secret({ other: "v" })],
    [hook({ token: { name: "s", key: "k" } })],
    /^spec.data: Hook h uses the entry "k"/,
  ],
  ["a misspelt hook", [hook({ hooks: ["BeforeClusterCraete"] })], [], /^spec.hooks\[0\]: .*did you mean/],
  ["a URL that git would run", [source({ url: "ext::sh" })], [], /^spec.url: must be an absolute path/],
  [
    "a secrets file above the manifests",
    [source({ desired: "a/b", secrets: "a" })],
    [],
    /^spec.secrets: must be a file/,
  ],
  ["a Subnet named by a host's address", [subnet("a", { cidr: "10.0.0.5/24" })], [], /did you mean 10.0.0.0\/24/],
  [
    "Subnets that overlap",
    [subnet("a", { cidr: "10.0.0.0/24" })],
    [subnet("b", { cidr: "10.0.0.0/16" })],
    /^spec.cidr: overlaps 10.0.0.0\/16 of Subnet b/,
  ],
  [
    "a change of a started Machine",
    [entry(kinds.machine, "m", { ...machine, os: "debian-12" })],
    [entry(kinds.machine, "m", machine)],
    /^spec: only profiles can be changed/,
  ],
  ["a class's versions with a gap", [clusterClass({ versions: ["1.32.0", "1.34.0"] })], [], /skips a minor after 1.32/],
  ["a patch of an item of a list", [clusterClass(patchAt("replace", "/profiles/0"))], [], /only for add/],
  ["a patch outside its roots", [clusterClass(patchAt("add", "/zones/-"))], [], /is not a path under \/machine/],
  [
    "an invalid class, without blaming its cluster",
    [clusterClass({ versions: ["one"] }), cluster()],
    [],
    /^spec.versions\[0\]: "one" is not a version/,
  ],
  [
    "a class that would break a cluster that follows it",
    [clusterClass({ versions: ["1.33.0"] })],
    [clusterClass(), cluster({ classRevision: "latest" })],
    /^spec: Cluster shop follows this class, and would break at version/,
  ],
  ["an even control plane", [cluster({ controlPlane: { replicas: 2 } })], [clusterClass()], /must be 1, 3, 5, 7 or 9/],
  ["a revision that does not exist", [cluster({ classRevision: "7" })], [clusterClass()], /has no revision 7/],
  [
    "a variable that the class lacks",
    [cluster({ variables: { size: 1 } })],
    [clusterClass()],
    /^spec.variables.size: the class declares no such variable/,
  ],
  [
    "pods among the services' addresses",
    [cluster({ network: { pods: ["10.96.0.0/16"] } })],
    [clusterClass()],
    /^spec.network.pods: 10.96.0.0\/16 overlaps/,
  ],
  [
    "two ingresses on one address and port",
    [cluster({ ingresses: [ingress("a", 80), ingress("b", 80)] })],
    [clusterClass()],
    /^spec.ingresses\[1\].port: another ingress has this address and port/,
  ],
  [
    "an upgrade that skips a minor",
    [cluster()],
    [clusterClass(), cluster({ version: "1.32.0", classRevision: "latest" })],
    /^spec.version: from 1.32.0 to 1.34.3 skips a minor/,
  ],
  ["a Rollout with no selector", [entry(kinds.rollout, "r", { version: "1.34.3" })], [], /^spec.selector: is required/],
];
for (const [name, given, stored, problem] of refused) {
  test(`refuses ${name}`, async () => {
    const { problems } = await admit(given, storeOf([provider, ...stored]));
    const lines = problems.map(({ path, message }) => `${path}: ${message}`);
    assert.equal(lines.length, 1, lines.join("\n"));
    assert.match(lines[0], problem);
  });
}

const web = (replicas) => ({ workers: { deployments: [{ name: "web", class: "server", replicas }] } });
const storedCluster = (spec) => [clusterClass(), cluster({ classRevision: "latest", ...spec })];

const filledIn: [name: string, given: object, stored: object[], read: (spec) => unknown, want: unknown][] = [
  [
    "a hook's name gets its usual case",
    hook({ hooks: ["beforeclusterdelete"] }),
    [],
    (spec) => spec.hooks[0],
    "BeforeClusterDelete",
  ],
  ["a paused GitSource stays paused", source(), [source({ paused: true })], (spec) => spec.paused, true],
  [
    "a GitSource can be resumed",
    source({ paused: false }),
    [source({ paused: true })],
    (spec) => spec.paused,
    undefined,
  ],
  ["a paused Cluster stays paused", cluster(), storedCluster({ paused: true }), (spec) => spec.paused, true],
  [
    "a group with no replicas keeps its size",
    cluster(web(undefined)),
    storedCluster(web(5)),
    (spec) => spec.workers.deployments[0].replicas,
    5,
  ],
  [
    "a Subnet that oakum makes gets a gateway",
    subnet("a", { cidr: "10.0.0.0/24", provider: "lab" }),
    [],
    (spec) => spec.gateway,
    "10.0.0.1",
  ],
];
for (const [name, given, stored, read, want] of filledIn) {
  test(name, async () => {
    const { entries, problems } = await admit([given], storeOf([provider, ...stored]));
    assert.deepEqual(problems, []);
    assert.equal(read(entries[0].resource.spec), want);
  });
}

test("a Secret may lose an entry if the same apply stops using it", async () => {
  const stored = storeOf([hook({ token: { name: "s", key: "k" } })]);
  assert.deepEqual((await admit([secret({ other: "v" }), hook()], stored)).problems, []);
});
