// Topology's and the command line's logic, on simulated hosts. test/hosts shows that the features work.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { edited, eventually, simulatedExample } from "../support/basics.js";
import { CLI, Oakum, readyOf } from "../support/oakum.js";

const oakum = new Oakum();
before(() => oakum.up());
after(async () => assert.equal(await oakum.server.stop(), 0));

const change = (from, to) => edited(simulatedExample, from, to);
const resource = (kind, name, spec, more = "") =>
  `---\n{apiVersion: oakum/v1, kind: ${kind}, metadata: {name: ${name}${more}}, spec: ${spec}}\n`;
const instances = () =>
  readdirSync(join(oakum.dataDir, "simulated"), { recursive: true }).filter((path) => path.endsWith("instance.json"));
const machineSteps = (changes) =>
  changes.filter(({ kind }) => kind === "Machine").map(({ action, name }) => `${action} ${name}`);

/** Applies a manifest, and checks that the machines made and destroyed were the planned ones, in order. */
async function keepsItsPlan(manifest) {
  const events = async () => (await oakum.json(["events", "machine"])).items;
  const planned = machineSteps(await oakum.plan(manifest));
  const earlier = (await events()).length;
  await oakum.converge(manifest);
  const verbs = { Created: "create", DeletionRequested: "delete" };
  const happened = (await events()).slice(earlier).filter(({ reason }) => verbs[reason]);
  assert.deepEqual(
    happened.map(({ reason, subject }) => `${verbs[reason]} ${subject.name}`),
    planned,
  );
  return planned.map((step) => step[0]).join("");
}

test("up writes the client's files, with the keys private", () => {
  const mode = (name) => (statSync(join(oakum.dataDir, name)).mode & 0o777).toString(8);
  assert.deepEqual(["client.yaml", "ca.crt", "admin.crt", "admin.key", "master.key"].map(mode), [
    "644",
    "644",
    "644",
    "600",
    "600",
  ]);
});

test("invalid input exits with 2, says where, and stores nothing", async () => {
  const revision = await oakum.revision();
  const faults = [
    [change("replicas", "replcas"), /^<stdin>:49:38: .*did you mean "replicas"/],
    [change("    telnet:", "    telnet: {}\n    telnet:"), /^<stdin>:18:5: .*duplicate key/],
    [
      change("provider: lab", "provider: lap"),
      /^<stdin>:38:19: .*no Provider named "lap" is in this apply or stored; did you mean "lab"/,
    ],
    [`${simulatedExample}#${"x".repeat(17 << 20)}`, /limited to 16 MiB/],
    [change("Managed", "x".repeat(1 << 20)), /limited to 1 MiB/],
    [`${simulatedExample}---\n${"[".repeat(70)}`, /depth of 64/],
    [`${simulatedExample}---\na: &a [${"x,".repeat(999)}]\nb: [${"*a,".repeat(999)}]`, /alias expansion is limited/],
    ["# nothing\n", /no resource is declared/],
  ];
  for (const [manifest, message] of faults) {
    const { code, stdout, stderr } = await oakum.run(["apply", "-f", "-"], manifest);
    assert.deepEqual([code, stdout], [2, ""], stderr);
    assert.match(stderr, message);
  }
  for (const args of [
    ["get", "clustres"],
    ["get", "clusters", "-l", "a=b=c"],
    ["apply"],
    ["validate", "-f", "/no/such"],
    ["up", "--listen", "x"],
    ["frobnicate"],
  ]) {
    assert.equal((await oakum.run(args)).code, 2, args.join(" "));
  }
  assert.equal(await oakum.revision(), revision);
});

test("a plan writes nothing, reaches down to the hosts, and is kept", async () => {
  const revision = await oakum.revision();
  const steps = (await oakum.plan(simulatedExample)).filter(({ kind }) => kind === "Host");
  assert.equal(await oakum.revision(), revision);
  assert.equal(steps.filter(({ action, target }) => `${action} ${target}` === "install nginx-light").length, 3);
  assert.ok(steps.every(({ simulated }) => simulated));
  assert.equal(await keepsItsPlan(simulatedExample), "ccc");
  assert.match(
    (await oakum.ok(["status", "shop"])).stdout,
    /group front +3\/3 ready.*\n.*zone [abc].*Ready \(simulated\)/,
  );
});

test("hosts that come up without a hitch raise no warning", async () => {
  const { items } = await oakum.json(["events", "host"]);
  assert.ok(items.some(({ message }) => message.startsWith("allow firewall http")));
  assert.deepEqual(
    items.filter(({ warning }) => warning).map(({ message }) => message),
    [],
  );
});

test("get prints for programs what the other tests read through the API", async () => {
  for (const args of [
    ["get", "machines", "-l", "oakum/cluster=shop"],
    ["get", "Cluster", "shop"],
  ])
    assert.deepEqual(JSON.parse((await oakum.ok([...args, "-o", "json"])).stdout), await oakum.json(args));
});

test("scaling keeps the zones balanced, and rewrites no host that stays", async () => {
  const revisions = async () =>
    new Map((await oakum.list("hosts")).map(({ metadata }) => [metadata.name, metadata.revision]));
  const earlier = await revisions();
  assert.equal(await keepsItsPlan(change("replicas: 3", "replicas: 8")), "ccccc");
  assert.equal(await oakum.zones(), "aaabbbcc");
  const later = await revisions();
  for (const [name, revision] of earlier) assert.equal(later.get(name), revision);
  assert.equal((await oakum.json(["get", "clustermembership", "shop"])).spec.members.length, 8);
  assert.equal(await keepsItsPlan(simulatedExample), "ddddd");
  assert.deepEqual([await oakum.zones(), instances().length], ["abc", 3]);
});

test("a class edit moves no cluster until it asks, and then replaces one machine at a time", async () => {
  const bigger = change("{provider: lab}", "{provider: lab, constraints: {cores: 2}}");
  assert.equal(await keepsItsPlan(bigger), "");
  assert.match(
    (await oakum.converge(bigger)).stderr,
    /stays on revision 1 of ClusterClass web.*classRevision to 2 or latest/,
  );
  assert.equal(await keepsItsPlan(edited(bigger, "class: web", "class: web\n  classRevision: latest")), "cdcdcd");
  assert.deepEqual([await oakum.zones(), (await oakum.names("machinesets")).length], ["abc", 1]);

  await oakum.converge(simulatedExample.split("---")[2]);
  assert.ok((await oakum.list("machines")).every(({ spec }) => spec.constraints === undefined));
  const { code, stderr } = await oakum.run(
    ["apply", "-f", "-"],
    change("class: web", "class: web\n  classRevision: 9"),
  );
  assert.deepEqual([code, /has no revision 9; its newest is 3/.test(stderr)], [2, true]);
});

test("a deleted machine is replaced, and get --watch shows it going", async (t) => {
  const [victim] = await oakum.names("machines");
  const watcher = spawn(process.execPath, [CLI, "get", "MACHINE", "--watch", "-o", "json"], {
    env: { OAKUM_CONFIG: oakum.config },
  });
  t.after(() => watcher.kill());
  let output = "";
  watcher.stdout.on("data", (text) => (output += text));
  const seen = () =>
    output
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  await eventually(() => assert.equal(seen().length, 3));
  await oakum.ok(["delete", "machine", victim, "--yes", "--wait"]);
  await eventually(async () => assert.equal(await oakum.zones(), "abc"));
  await oakum.converge(simulatedExample);
  const lives = seen()
    .filter(({ metadata }) => metadata.name === victim)
    .map(({ status, removed }) => (removed ? "removed" : status.life));
  assert.deepEqual([...new Set(lives)], ["alive", "dying", "dead", "removed"]);
});

test("profiles that disagree are both named, and the host is left as it is", async () => {
  const rival = resource(
    "HostProfile",
    "rival",
    "{selector: {matchLabels: {oakum/group: front}}, packages: {telnet: {}, extra: {}}}",
  );
  assert.match((await oakum.ok(["plan", "-f", "-"], rival)).stderr, /rival and web disagree on the package telnet/);
  await oakum.ok(["apply", "-f", "-"], rival);
  await eventually(async () => assert.equal(readyOf((await oakum.list("hosts"))[0]).reason, "ProfileConflict"));
  assert.doesNotMatch((await oakum.ok(["events", "host"])).stdout, /extra/);
  await oakum.ok(["delete", "hostprofile", "rival", "--yes"]);
  await oakum.converge(simulatedExample);
});

test("a wait that times out exits with 3 and names the cause; other clusters go on; the fix releases it", async () => {
  const stuck = (failing) =>
    resource("Project", "other", "{}") +
    resource(
      "Provider",
      "lab",
      `{type: simulated, zones: [a, b], simulated: {failingZones: [${failing}]}}`,
      ", project: other",
    ) +
    resource(
      "ClusterClass",
      "web",
      "{provisioner: plain, workers: {deployments: {name: w, machine: {provider: lab}, zones: [b]}}}",
      ", project: other",
    ) +
    resource(
      "Cluster",
      "shop",
      "{class: web, workers: {deployments: {name: w, class: w, replicas: 2}}}",
      ", project: other",
    );
  const { code, stderr } = await oakum.run(["apply", "-f", "-", "--wait", "--timeout", "4s"], stuck("b"));
  assert.equal(code, 3);
  assert.match(stderr, /error: not done after 4s.*\n +Cluster other\/shop: /);
  await eventually(async () =>
    assert.match((await oakum.ok(["status", "-p", "other"])).stdout, /0\/2.*zone b is set to fail/),
  );
  await oakum.converge(change("replicas: 3", "replicas: 4"));
  await oakum.converge(stuck(""));
  assert.deepEqual(
    [(await oakum.names("machines", "-p", "other")).length, (await oakum.names("machines")).length],
    [2, 4],
  );
  assert.match(
    (await oakum.run(["get", "machines", "-p", "ohter"])).stderr,
    /no Project named "ohter"; did you mean "other"/,
  );
  await oakum.ok(["delete", "cluster", "shop", "-p", "other", "--yes", "--wait"]);
});

test("what is in use or derived cannot be deleted, and nothing is without a yes", async () => {
  const refusals = [
    [["provider", "lab", "--yes"], 1, /used by ClusterClass web, ClusterInfrastructure shop, Machine/],
    [["clusterclass", "web", "--yes"], 1, /used by Cluster shop/],
    [["project", "other", "--yes"], 1, /used by ClusterClass web/],
    [["project", "default", "--yes"], 1, /always exists/],
    [["host", (await oakum.names("hosts"))[0], "--yes"], 1, /derived from Machine/],
    [["cluster", "shpo", "--yes"], 1, /did you mean "shop"/],
    [["cluster", "shop"], 2, /With Cluster shop go:.*Machine +shop-front.*pass --yes/s],
  ];
  for (const [args, want, message] of refusals) {
    const { code, stderr } = await oakum.run(["delete", ...args]);
    assert.equal(code, want, stderr);
    assert.match(stderr, message);
  }
});

test("a removed group and a deleted cluster leave nothing, and the events say who asked", async () => {
  await oakum.ok(["apply", "-f", "-", "--allow-destroy", "--wait"], change("name: front", "name: back"));
  assert.deepEqual(
    (await oakum.list("machinedeployments")).map(({ metadata }) => metadata.labels["oakum/group"]),
    ["back"],
  );
  await oakum.deleteCluster("shop");
  for (const kind of ["clusters", "machinedeployments", "machinesets", "machines", "hosts", "clustermemberships"]) {
    assert.deepEqual(await oakum.names(kind), [], kind);
  }
  assert.deepEqual(instances(), []);
  const events = (await oakum.json(["events", "cluster", "shop"])).items.map(
    ({ reason, actor }) => `${reason} ${actor}`,
  );
  assert.deepEqual(
    [events[0], ...events.slice(-2)],
    ["Created admin", "DeletionRequested admin", "Deleted service:topology"],
  );
  for (const target of ["clusterclass web", "hostprofile web", "provider lab"])
    await oakum.ok(["delete", ...target.split(" "), "--yes"]);
  assert.deepEqual(await oakum.names("clusterclassrevisions"), []);
});
