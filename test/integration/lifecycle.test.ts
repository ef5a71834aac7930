// The life of a plain cluster through the command line, on simulated hosts. test/hosts does the same on real ones.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { CLI, runCli } from "../support/commands.js";
import { simulatedInstancesOf } from "../support/data-folder.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { documents, inProject, profile, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const MIB = 1024 * 1024;

const step = sequentialTests();
const oakum = new Oakum();
before(() => oakum.upUnprepared());
after(async () => assert.equal(await oakum.server.stop(), 0));

const exampleWith = (from, to) => edited(simulatedExample, from, to);
const MACHINE_ACTIONS = { Created: "create", DeletionRequested: "delete" };

/**
 * Applies a manifest, and asserts that the machines made and destroyed were the planned ones, in the planned order.
 * Resolves to one letter for each: `c` for a creation and `d` for a deletion.
 */
async function applyAsPlanned(manifest) {
  const planned = (await oakum.plan(manifest)).filter(({ kind }) => kind === "Machine");
  const earlierCount = (await oakum.events("machine")).length;
  await oakum.converge(manifest);

  const happened = (await oakum.events("machine")).slice(earlierCount).filter(({ reason }) => MACHINE_ACTIONS[reason]);
  assert.deepEqual(
    happened.map(({ reason, subject }) => `${MACHINE_ACTIONS[reason]} ${subject.name}`),
    planned.map(({ action, name }) => `${action} ${name}`),
  );
  return planned.map(({ action }) => action[0]).join("");
}

test("up writes the client's files, with the keys private", () => {
  const modes = { "client.yaml": 0o644, "ca.crt": 0o644, "admin.crt": 0o644, "admin.key": 0o600, "master.key": 0o600 };
  for (const [name, mode] of Object.entries(modes)) {
    assert.equal(statSync(join(oakum.dataDir, name)).mode & 0o777, mode, name);
  }
});

test("invalid input exits with 2, says where, and stores nothing", async () => {
  const revision = await oakum.settledRevision();
  const faults = [
    [exampleWith("replicas", "replcas"), /^<stdin>:49:38: .*did you mean "replicas"/],
    [exampleWith("    telnet:", "    telnet: {}\n    telnet:"), /^<stdin>:18:5: .*duplicate key/],
    [
      exampleWith("provider: lab", "provider: lap"),
      /^<stdin>:38:19: .*no Provider named "lap" is in this apply or stored; did you mean "lab"/,
    ],
    [`${simulatedExample}#${"x".repeat(17 * MIB)}`, /limited to 16 MiB/],
    [exampleWith("Managed", "x".repeat(MIB)), /limited to 1 MiB/],
    [`${simulatedExample}---\n${"[".repeat(70)}`, /depth of 64/],
    [`${simulatedExample}---\na: &a [${"x,".repeat(999)}]\nb: [${"*a,".repeat(999)}]`, /alias expansion is limited/],
    ["# nothing\n", /no resource is declared/],
  ];
  for (const [manifest, message] of faults) {
    const { code, stdout, stderr } = await oakum.run(["apply", "-f", "-"], manifest);
    assert.deepEqual([code, stdout], [2, ""], stderr);
    assert.match(stderr, message);
  }
  const invalidCommands = [
    ["get", "clustres"],
    ["get", "clusters", "-l", "a=b=c"],
    ["apply"],
    ["validate", "-f", "/no/such"],
    ["up", "--listen", "x"],
    ["frobnicate"],
  ];
  for (const args of invalidCommands) {
    assert.equal((await oakum.run(args)).code, 2, args.join(" "));
  }
  assert.equal(await oakum.revision(), revision);
});

step("a plan writes nothing, reaches down to the hosts, and is what an apply then does", async () => {
  const revision = await oakum.settledRevision();
  const steps = (await oakum.plan(simulatedExample)).filter(({ kind }) => kind === "Host");
  assert.equal(await oakum.revision(), revision);
  assert.equal(steps.filter(({ action, target }) => `${action} ${target}` === "install nginx-light").length, 3);
  assert.ok(steps.every(({ simulated }) => simulated));
  assert.equal(await applyAsPlanned(simulatedExample), "ccc");
  assert.match(await oakum.stdout(["status", "shop"]), /group front +3\/3 ready.*\n.*zone [abc].*Ready \(simulated\)/);
});

step("hosts that come up without problems raise no warning", async () => {
  const events = await oakum.events("host");
  assert.ok(events.some(({ message }) => message.startsWith("allow firewall http")));
  assert.deepEqual(
    events.filter(({ warning }) => warning).map(({ message }) => message),
    [],
  );
});

step("get prints the same in a process of its own as in the tests' shared worker", async () => {
  const args = ["get", "machines", "-l", "oakum/cluster=shop", "-o", "json"];
  assert.deepEqual(await runCli(args, { env: { OAKUM_CONFIG: oakum.config } }), await oakum.run(args));
});

step("scaling keeps the zones balanced, and rewrites no host that stays", async () => {
  const revisions = async () =>
    new Map((await oakum.list("hosts")).map(({ metadata }) => [metadata.name, metadata.revision]));
  const earlier = await revisions();
  assert.equal(await applyAsPlanned(exampleWith("replicas: 3", "replicas: 8")), "ccccc");
  assert.equal(await oakum.zones(), "aaabbbcc");
  const later = await revisions();
  for (const [name, revision] of earlier) assert.equal(later.get(name), revision);
  assert.equal((await oakum.get("clustermembership", "shop")).spec.members.length, 8);
  assert.equal(await applyAsPlanned(simulatedExample), "ddddd");
  assert.deepEqual([await oakum.zones(), simulatedInstancesOf(oakum).length], ["abc", 3]);
});

step("a class edit moves no cluster until it asks, and then replaces one machine at a time", async () => {
  const bigger = exampleWith("{provider: lab}", "{provider: lab, constraints: {cores: 2}}");
  assert.equal(await applyAsPlanned(bigger), "");
  assert.match(
    (await oakum.converge(bigger)).stderr,
    /stays on revision 1 of ClusterClass web.*classRevision to 2 or latest/,
  );
  assert.equal(await applyAsPlanned(edited(bigger, "class: web", "class: web\n  classRevision: latest")), "cdcdcd");
  assert.deepEqual([await oakum.zones(), (await oakum.names("machinesets")).length], ["abc", 1]);

  const [_provider, _profile, originalClass] = simulatedExample.split("---");
  await oakum.converge(originalClass);
  assert.ok((await oakum.list("machines")).every(({ spec }) => spec.constraints === undefined));
  const input = exampleWith("class: web", "class: web\n  classRevision: 9");
  await oakum.fails(["apply", "-f", "-"], { input, code: 2, error: /has no revision 9; its newest is 3/ });
});

step("a deleted machine is replaced, and get --watch shows it going", async (t) => {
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

step("profiles that disagree are both named, and the host is left as it is", async () => {
  const rival = profile(
    { selector: { matchLabels: { "oakum/group": "front" } }, packages: { telnet: {}, extra: {} } },
    "rival",
  );
  assert.match((await oakum.ok(["plan", "-f", "-"], rival)).stderr, /rival and web disagree on the package telnet/);
  await oakum.applyManifest(rival);
  await eventually(async () => assert.equal(readyOf((await oakum.list("hosts"))[0]).reason, "ProfileConflict"));
  assert.doesNotMatch(await oakum.stdout(["events", "host"]), /extra/);
  await oakum.ok(["delete", "hostprofile", "rival", "--yes"]);
  await oakum.converge(simulatedExample);
});

/** Returns the project `other`, with a cluster whose machines must all go to zone b. */
function otherProject({ failingZones }) {
  const group = { name: "w", machine: { provider: "lab" }, zones: ["b"] };
  const contents = [
    resource("Provider", "lab", { type: "simulated", zones: ["a", "b"], simulated: { failingZones } }),
    resource("ClusterClass", "web", { provisioner: "plain", workers: { deployments: group } }),
    resource("Cluster", "shop", { class: "web", workers: { deployments: { name: "w", class: "w", replicas: 2 } } }),
  ];
  return documents(resource("Project", "other", {}), ...contents.map((document) => inProject("other", document)));
}

step("a wait that times out exits with 3 and names the cause, and the stuck cluster holds up no other", async () => {
  const stuck = otherProject({ failingZones: ["b"] });
  const { code, stderr } = await oakum.run(["apply", "-f", "-", "--wait", "--timeout", "4s"], stuck);
  assert.equal(code, 3);
  assert.match(stderr, /error: not done after 4s.*\n +Cluster other\/shop: /);
  await oakum.waitForOutput(["status", "-p", "other"], /0\/2.*zone b is set to fail/);
  await oakum.converge(exampleWith("replicas: 3", "replicas: 4"));
  await oakum.converge(otherProject({ failingZones: [] }));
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

step("what is in use or derived cannot be deleted, and nothing is deleted without --yes", async () => {
  const refusals = [
    [["provider", "lab", "--yes"], 1, /used by ClusterClass web, ClusterInfrastructure shop, Machine/],
    [["clusterclass", "web", "--yes"], 1, /used by Cluster shop/],
    [["project", "other", "--yes"], 1, /used by ClusterClass web/],
    [["project", "default", "--yes"], 1, /always exists/],
    [["host", (await oakum.names("hosts"))[0], "--yes"], 1, /derived from Machine/],
    [["cluster", "shpo", "--yes"], 1, /did you mean "shop"/],
    [["cluster", "shop"], 2, /With Cluster shop go:.*Machine +shop-front.*pass --yes/s],
  ];
  for (const [args, code, error] of refusals) await oakum.fails(["delete", ...args], { code, error });
});

step("a removed group and a deleted cluster leave nothing, and the events say who asked", async () => {
  await oakum.ok(["apply", "-f", "-", "--allow-destroy", "--wait"], exampleWith("name: front", "name: back"));
  assert.deepEqual(
    (await oakum.list("machinedeployments")).map(({ metadata }) => metadata.labels["oakum/group"]),
    ["back"],
  );
  await oakum.deleteCluster("shop");
  for (const kind of ["clusters", "machinedeployments", "machinesets", "machines", "hosts", "clustermemberships"]) {
    assert.deepEqual(await oakum.names(kind), [], kind);
  }
  assert.deepEqual(simulatedInstancesOf(oakum), []);
  const events = (await oakum.events("cluster", "shop")).map(({ reason, actor }) => `${reason} ${actor}`);
  assert.deepEqual(
    [events[0], ...events.slice(-2)],
    ["Created admin", "DeletionRequested admin", "Deleted service:topology"],
  );

  await oakum.ok(["delete", "clusterclass", "web", "--yes"]);
  await oakum.ok(["delete", "hostprofile", "web", "--yes"]);
  await oakum.ok(["delete", "provider", "lab", "--yes"]);
  assert.deepEqual(await oakum.names("clusterclassrevisions"), []);
});
