// examples/kubernetes.yaml through the real services and agents, on simulated hosts. The tests build on each other.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { groupBy } from "../../libs/base/order.js";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const oakum = new Oakum();
const QUIET = { OAKUM_LOG_LEVEL: "warn" };
before(() => oakum.up([], QUIET));
after(() => oakum.server.stop());

const example = readFileSync(packageFile("examples/kubernetes.yaml"), "utf8");
const exampleAt = (version) => edited(example, "1.35.5", version);
/** Sets the faults of a simulated Provider, and clears all others. */
const setFaults = (simulated, name = "lab") =>
  oakum.applyManifest(resource("Provider", name, { type: "simulated", zones: ["a", "b", "c"], simulated }));
const namesIn = (group) => oakum.names("machines", "-l", `oakum/group=${group}`);
const groupOf = (machine) => /^prod-(.*)-\w+$/.exec(machine)[1];
const stepsSoFar = async () =>
  (await oakum.json(["events", "cluster", "prod"])).items
    .filter(({ reason }) => reason === "Step")
    .map(({ message }) => message.split(" "));
const waitForWhy = (pattern, kind = "cluster", name = "prod") =>
  oakum.waitForOutput(["why", kind, name], pattern, 90_000);
const waitUntilSettled = () => oakum.ok(["resume", "prod", "--wait", "--timeout", "2m"]);
async function versionsByGroup() {
  const groups = groupBy(await oakum.list("machines"), ({ metadata }) => metadata.labels["oakum/group"]);
  return Object.fromEntries(
    [...groups].map(([group, all]) => [group, all.map(({ status }) => status.version).join(" ")]),
  );
}

/** Applies a manifest, and checks what ran against its plan. Resolves to the command's output and those steps. */
async function applyAsPlanned(manifest) {
  const planned = (await oakum.plan(manifest)).filter(({ kind }) => kind === "Machine");
  const earlierSteps = (await stepsSoFar()).length;
  const { stdout } = await oakum.converge(manifest, "3m");
  const ran = (await stepsSoFar())
    .slice(earlierSteps)
    .map(([action, name]) => ({ action, name, group: groupOf(name) }));
  const actionsByMachine = (steps) =>
    [...groupBy(steps, ({ name }) => name).values()]
      .map((own) => `${own[0].group}: ${own.map(({ action }) => action)}`)
      .sort();
  assert.deepEqual(actionsByMachine(ran), actionsByMachine(planned));
  const stages = ran.map(({ group }) => planned.find((step) => step.group === group).stage).filter(Boolean);
  assert.deepEqual(stages, [...stages].sort());
  return { stdout, ran };
}

test("the example becomes Ready by the steps of its plan", async () => {
  const { ran } = await applyAsPlanned(example);
  assert.equal(ran.filter(({ action }) => action === "init").length, 1);
  const actions = ran.map(({ action }) => action);
  assert.ok(actions.lastIndexOf("create") < actions.indexOf("init"), "every machine is made before the first starts");
  assert.deepEqual(await versionsByGroup(), {
    "control-plane": "1.35.5 1.35.5 1.35.5",
    db: "1.35.5 1.35.5",
    jobs: "1.35.5 1.35.5 1.35.5 1.35.5",
    web: "1.35.5 1.35.5 1.35.5",
  });
  assert.deepEqual(
    (await oakum.list("machines", "-l", "oakum/group=web")).map(({ spec }) => spec.constraints.cores),
    [4, 4, 4],
  );
  assert.match(
    await oakum.stdout(["status", "prod"]),
    /group control-plane +3\/3 ready, 1.35.5 +Ready\n.*1.35.5, zone [abc].*Ready \(simulated\)/,
  );
  const revision = await oakum.settledRevision();
  assert.deepEqual(
    [await oakum.plan(example), await oakum.stdout(["why", "cluster", "prod"])],
    [[], "Cluster prod waits for nothing.\n"],
  );
  assert.equal(await oakum.revision(), revision);
});

test("further passes over the settled cluster rewrite none of its parts", async () => {
  async function revisionsOfParts() {
    const parts = [];
    for (const kind of ["machines", "hosts", "machinesets", "machinedeployments", "machinepools", "controlplanes"]) {
      parts.push(...(await oakum.list(kind)));
    }
    return parts.map(({ kind, metadata }) => `${kind} ${metadata.name} ${metadata.revision}`);
  }
  const earlier = await revisionsOfParts();
  const { spec } = await oakum.get("cluster", "prod");

  // Each edit is waited for until the controller has observed it, and so has planned the whole cluster again.
  for (const deletionProtection of [true, false]) {
    await oakum.converge(resource("Cluster", "prod", { ...spec, deletionProtection }));
  }
  assert.deepEqual(await revisionsOfParts(), earlier);
});

test("a simulated cluster has no kubeconfig to give", async () => {
  assert.match((await oakum.run(["kubeconfig", "prod"])).stderr, /prod is simulated, and has no API server/);
  assert.match((await oakum.run(["kubeconfig", "prod", "--for", "25h"])).stderr, /between 10s and 24h/);
});

test("a version with no packages drains nothing, and can be withdrawn", async () => {
  const earlierSteps = (await stepsSoFar()).length;
  await setFaults({ missingVersions: "1.36.9" });
  await oakum.ok(["upgrade", "prod", "v1.36.9"]);
  await waitForWhy(
    /version 1.36.9 of kubeadm is not in this host's repositories\n +to release it: publish the packages, or set the version back/,
  );
  await oakum.ok(["upgrade", "prod", "1.35.5", "--wait"]);
  assert.equal((await stepsSoFar()).length, earlierSteps);
});

test("at 1.36.1 the control plane goes first, one machine at a time, then web and jobs, and db stays", async () => {
  const { stdout, ran } = await applyAsPlanned(exampleAt("1.36.1"));
  const replacement = ["create", "join", "drain", "leave", "delete"].map((action) => `${action} control-plane`);
  assert.deepEqual(
    ran.slice(0, 15).map(({ action, group }) => `${action} ${group}`),
    [...replacement, ...replacement, ...replacement],
  );
  assert.deepEqual(await versionsByGroup(), {
    "control-plane": "1.36.1 1.36.1 1.36.1",
    db: "1.35.5 1.35.5",
    jobs: "1.36.1 1.36.1 1.36.1 1.36.1",
    web: "1.36.1 1.36.1 1.36.1",
  });
  assert.match(stdout, /Cluster prod: db stays on 1.35.5, because of deferUpgrade/);
  await waitForWhy(/db stays on 1.35.5, because of deferUpgrade on db\n +to release it: remove deferUpgrade from db/);
  for (const args of [
    ["apply", "-f", "-"],
    ["upgrade", "prod", "1.35.5"],
  ]) {
    await oakum.fails(args, { input: example, code: 2, error: /cannot be downgraded/ });
  }
});

test("a hook server in another process blocks an upgrade across a restart, and then releases it", async (t) => {
  const freeze = join(scratch(), "freeze");
  writeFileSync(freeze, "holiday freeze");
  const server = spawn(process.execPath, [packageFile("examples/hook-server.mjs"), "127.0.0.1:0", freeze]);
  t.after(() => server.kill());
  const [greeting] = await once(server.stdout, "data");
  const address = `127.0.0.1:${/\d+/.exec(greeting)[0]}`;
  const hook = (name, spec) => resource("Hook", name, { plaintext: true, hooks: "BeforeClusterUpgrade", ...spec });
  // Nothing listens on the discard port.
  await oakum.applyManifest(documents(hook("freeze", { address }), hook("broken", { address: "127.0.0.1:9" })));
  const earlierSteps = (await stepsSoFar()).length;
  assert.match(
    (await oakum.ok(["upgrade", "prod", "1.36.2", "--plan"])).stderr,
    /hooks are called, and taken to agree: BeforeClusterUpgrade/,
  );
  await oakum.ok(["upgrade", "prod", "1.36.2"]);
  await waitForWhy(/LifecycleHookFailed.*cannot call Hook broken/);
  await oakum.applyManifest(hook("broken", { address: "127.0.0.1:9", failurePolicy: "Ignore" }));
  await waitForWhy(/LifecycleHookBlocking.*BeforeClusterUpgrade: holiday freeze/);

  await oakum.server.stop("SIGKILL");
  await oakum.up([], QUIET);
  // A new message can only come from a call that the restarted server has made.
  writeFileSync(freeze, "extended freeze");
  await waitForWhy(/extended freeze/);
  assert.equal((await stepsSoFar()).length, earlierSteps);
  rmSync(freeze);
  await waitUntilSettled();
  assert.equal((await versionsByGroup()).web, "1.36.2 1.36.2 1.36.2");
  for (const name of ["freeze", "broken"]) await oakum.ok(["delete", "hook", name, "--yes"]);
});

const hostStatusOf = async (name) => (await oakum.get("host", name)).status;

async function countEtcdMembers() {
  const [first] = await namesIn("control-plane");
  return (await hostStatusOf(first)).kubernetes.cluster.members.length;
}

test("the control plane scales 3 → 5 → 3, and an even size is refused", async () => {
  for (const size of [5, 3]) {
    await oakum.ok(["scale", "prod", "control-plane", String(size), "--wait"]);
    assert.deepEqual([(await namesIn("control-plane")).length, await countEtcdMembers()], [size, size]);
  }
  assert.equal((await oakum.run(["scale", "prod", "control-plane", "4"])).code, 2);
});

test("a drain that a disruption budget refuses is named, and the machine stays until it can go", async () => {
  const [victim] = await namesIn("web");
  await setFaults({ undrainableMachines: victim });
  await oakum.ok(["delete", "machine", victim, "--yes"]);
  await waitForWhy(/draining .* is not finished: the pod default\/guarded cannot be evicted/, "machine", victim);
  await setFaults({});
  await waitUntilSettled();
  assert.ok(!(await namesIn("web")).includes(victim));
});

test("a dead worker and a dead control-plane machine are replaced; with most hosts silent, nothing is", async () => {
  const check =
    "healthCheck: {unhealthyConditions: [{type: Ready, status: Unknown, timeout: 1s}, {type: Connected, status: 'False', timeout: 3s}]}";
  const checked = edited(exampleAt("1.36.2"), "{replicas: 3}", `{replicas: 3, ${check}}`).replace(
    "general, replicas: 3",
    `general, replicas: 3, ${check}`,
  );
  await oakum.converge(checked);
  const dead = [(await namesIn("web"))[0], (await namesIn("control-plane"))[0]];
  await setFaults({ deadMachines: dead });
  await eventually(
    async () =>
      assert.deepEqual(
        (await oakum.names("machines")).filter((name) => dead.includes(name)),
        [],
      ),
    90_000,
  );
  await waitUntilSettled();
  assert.deepEqual([(await oakum.names("machines")).length, await countEtcdMembers()], [12, 3]);

  const all = await oakum.names("machines");
  const earlierSteps = (await stepsSoFar()).length;
  await setFaults({ silentMachines: all.filter((name) => groupOf(name) !== "control-plane") });
  await waitForWhy(/MostHostsSilent.*9 of the cluster's 12 hosts are silent, so nothing is replaced/);
  await setFaults({});
  await waitUntilSettled();
  assert.deepEqual([await oakum.names("machines"), (await stepsSoFar()).length], [all, earlierSteps]);
});

test("provider errors are typed: a terminal one is not retried until the provider is edited, and a transient one is", async () => {
  const firstFailure = async () => (await oakum.list("machines")).map(({ status }) => status.failure).find(Boolean);
  await setFaults({ maxCores: 2 });
  await oakum.ok(["scale", "prod", "db", "3"]);
  await eventually(async () =>
    assert.deepEqual(await firstFailure(), {
      reason: "InvalidConfiguration",
      message: "no instance has more than 2 cores",
      terminal: true,
    }),
  );
  await setFaults({ capacity: 12 });
  await waitForWhy(/InsufficientResources.*all 12 instances are in use; next try at/);
  assert.equal((await firstFailure()).terminal, false);
  await setFaults({});
  await waitUntilSettled();
  assert.equal((await versionsByGroup()).db, "1.35.5 1.35.5 1.35.5");
});

test("agents and providers that never answer hold up no other cluster, nor the rest of their own group", async () => {
  const { spec } = await oakum.get("cluster", "prod");
  await setFaults({ startDelay: "10m" }, "stuck");
  const stuckClass = resource("ClusterClass", "stuck", {
    provisioner: "plain",
    workers: { deployments: { name: "w", machine: { provider: "stuck" } } },
  });
  await oakum.applyManifest(
    documents(
      stuckClass,
      resource("Cluster", "stuck", {
        class: "stuck",
        workers: { deployments: { name: "w", class: "w", replicas: 250 } },
      }),
    ),
  );
  await eventually(async () => assert.equal((await oakum.get("cluster", "stuck")).status.machines, 250), 60_000);

  const planned = (await oakum.json(["scale", "prod", "jobs", "10", "--plan"])).changes.filter(
    ({ action }) => action === "join",
  );
  await setFaults({ hungMachines: planned[0].name });
  await oakum.ok(["scale", "prod", "jobs", "10"]);
  await eventually(
    async () =>
      assert.equal(
        (await oakum.list("machines", "-l", "oakum/group=jobs")).filter(
          (machine) => readyOf(machine)?.status === "True",
        ).length,
        9,
      ),
    60_000,
  );
  await waitForWhy(new RegExp(`joining ${planned[0].name}`));

  await oakum.applyManifest(resource("Cluster", "prod", { ...spec, deletionProtection: true }));
  assert.match((await oakum.run(["delete", "cluster", "prod", "--yes"])).stderr, /it has deletionProtection/);
  await oakum.applyManifest(resource("Cluster", "prod", spec));
  await oakum.deleteCluster("prod");
  for (const kind of ["machines", "controlplanes", "machinepools", "operations", "clusterinfrastructures"])
    assert.deepEqual(await oakum.names(kind, "-l", "oakum/cluster=prod"), [], kind);
});

test("a hold with --drain waits for a pod until its drain is forced, and so does an update of the runtime", async () => {
  const document = (kind, spec) => resource(kind, "small", spec);
  const machine = { provider: "small" };
  const classSpec = { provisioner: "kubeadm", controlPlane: { machine } };
  const spec = { class: "small", version: "1.35.5", endpoint: { address: "192.0.2.101" } };
  await setFaults({}, "small");
  await oakum.converge(documents(document("ClusterClass", classSpec), document("Cluster", spec)));
  const [name] = await oakum.names("machines", "-l", "oakum/cluster=small");
  const forceDrain = () => oakum.run(["machine", "force-drain", name, "--reason", "agreed"]);
  const waitForBlockedDrain = () =>
    waitForWhy(/the pod default\/guarded cannot be evicted[\s\S]*oakum machine force-drain/, "cluster", "small");
  const ready = () => oakum.ok(["resume", "small", "--wait", "--timeout", "2m"]);
  const eventsOf = async (...subject) => await oakum.events(...subject);
  assert.match((await forceDrain()).stderr, /is not waiting to be drained/);

  await setFaults({ undrainableMachines: [name] }, "small");
  const holding = oakum.ok(["host", "hold", name, "--reason", "firmware", "--drain"]);
  await waitForBlockedDrain();
  assert.equal((await forceDrain()).code, 0);
  await holding;
  await oakum.ok(["host", "unhold", name]);
  await eventually(async () => assert.match((await eventsOf("cluster", "small")).at(-1).message, /1 machine ready/));

  const files = { "/etc/containerd/more.toml": { content: "", restart: "containerd" } };
  await oakum.applyManifest(
    document("HostProfile", { selector: { matchLabels: { "oakum/cluster": "small" } }, files }),
  );
  await waitForBlockedDrain();
  const pendingChanges = async () => (await hostStatusOf(name)).pending ?? [];
  const { claims, permits = {} } = (await oakum.get("disruptionbudget", "small")).spec;
  assert.deepEqual([Object.keys(claims), permits, (await pendingChanges()).length > 0], [[name], {}, true]);
  assert.equal((await forceDrain()).code, 0);
  await eventually(async () => assert.deepEqual(await pendingChanges(), []));
  await ready();
  const steps = (await eventsOf("cluster", "small")).filter(({ message }) => message.startsWith("uncordon"));
  const forced = (await eventsOf("machine", name)).filter(({ reason }) => reason === "DrainForced");
  assert.deepEqual([steps.length, forced.map(({ actor }) => actor)], [2, ["admin", "admin"]]);
});
