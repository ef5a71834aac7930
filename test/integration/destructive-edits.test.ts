// Every way to edit a cluster asks before it destroys what cannot simply be made again. The hosts are simulated.
// test/interop/git-destructive-edits.test.ts has the edits that come from git.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource, resourcesOf } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";

const oakum = new Oakum();

before(async () => {
  await oakum.up();
  await oakum.converge(resource("Provider", "sim", { type: "simulated" }));
});
after(() => oakum.server.stop());

const IN_PLACE = { strategy: { type: "InPlace" } };
const WITH_VOLUME = { provider: "sim", volumes: { data: { size: "1GiB" } } };
const withCores = (cores, machine = { provider: "sim" }) => ({ machine: { ...machine, constraints: { cores } } });
const classOf = (name, group = {}, more = {}) =>
  resource("ClusterClass", name, {
    provisioner: "plain",
    workers: { deployments: [{ name: "db", machine: { provider: "sim" }, ...group }] },
    ...more,
  });
const clusterOf = (name, group = {}, more = {}) =>
  resource("Cluster", name, {
    class: name,
    classRevision: "latest",
    workers: { deployments: [{ name: "db", class: "db", ...group }] },
    ...more,
  });
const machinesOf = (cluster) => oakum.names("machines", "-l", `oakum/cluster=${cluster}`);
const APPLY = ["apply", "-f", "-"];
const CONFIRMED = [...APPLY, "--allow-destroy", "--wait", "--timeout", "2m"];

async function assertRefused(args, manifest, pattern) {
  const { code, stdout, stderr } = await oakum.run(args, manifest);
  assert.deepEqual([code, stdout], [1, ""], stderr);
  assert.match(stderr, pattern);
}

/** Resolves to the machines that the plan of a manifest deletes. */
const deletedBy = async (manifest) =>
  (await oakum.plan(manifest))
    .filter(({ kind, action }) => kind === "Machine" && action === "delete")
    .map(({ name }) => name)
    .sort();

test("one more profile on a protected InPlace group with a volume is installed, and plan shows only that", async () => {
  const group = { machine: WITH_VOLUME, ...IN_PLACE };
  await oakum.converge(
    documents(
      profile({ packages: { postgresql: {} } }, "pg"),
      classOf("data", { ...group, profiles: ["pg"] }),
      clusterOf("data", {}, { deletionProtection: true }),
    ),
  );
  const identities = async () =>
    (await oakum.list("machines", "-l", "oakum/cluster=data")).map(({ metadata, status }) => [
      metadata.uid,
      status.volumes,
    ]);
  const earlier = await identities();
  const edit = documents(
    profile({ packages: { htop: {} } }, "tools"),
    classOf("data", { ...group, profiles: ["pg", "tools"] }),
  );
  assert.deepEqual(
    (await oakum.plan(edit)).map(({ action, kind, target = "" }) => `${action} ${kind} ${target}`.trim()),
    ["create HostProfile", "update ClusterClass", "install Host htop"],
  );
  await oakum.converge(documents(edit, clusterOf("data", {}, { deletionProtection: true })));
  const [host] = await oakum.list("hosts", "-l", "oakum/cluster=data");
  assert.deepEqual([await identities(), Object.keys(host.status.profiles).sort()], [earlier, ["pg", "tools"]]);
});

test("deletionProtection refuses a replacement and a removal even with the flag, and cannot be lifted in the same edit", async () => {
  const protection = { deletionProtection: true };
  await oakum.converge(
    documents(classOf("vault", { machine: WITH_VOLUME, ...IN_PLACE }), clusterOf("vault", {}, protection)),
  );
  const [machine] = await machinesOf("vault");
  const larger = classOf("vault", { ...withCores(4, WITH_VOLUME), ...IN_PLACE });
  const refusal = new RegExp(`under deletionProtection.*\n.*${machine}`);

  await assertRefused(CONFIRMED, larger, refusal);
  await assertRefused(CONFIRMED, documents(larger, clusterOf("vault")), refusal);
  await assertRefused(CONFIRMED, clusterOf("vault", { name: "bd" }, protection), refusal);
  assert.match((await oakum.ok(["plan", "-f", "-"], larger)).stderr, /deletionProtection refuses this/);
  assert.deepEqual(await machinesOf("vault"), [machine]);
});

test("a renamed group is refused with its machines' names, stores nothing, and goes once it is confirmed", async () => {
  await oakum.converge(documents(classOf("shop"), clusterOf("shop", { replicas: 2 })));
  const machines = await machinesOf("shop");
  const renamed = documents(profile({}, "bystander"), clusterOf("shop", { name: "bd", replicas: 2 }));
  const line = `removing or renaming the group db destroys ${machines.join(", ")}`;
  await assertRefused(APPLY, renamed, new RegExp(`pass --allow-destroy:\n  Cluster shop: ${line}\n`));
  const request = { resources: await resourcesOf(renamed), matchGenerations: false };
  await assert.rejects(
    oakum.withApi((api) => api.apply(request)),
    { reason: "DESTROY_NOT_CONFIRMED" },
  );
  assert.ok(!(await oakum.names("hostprofiles")).includes("bystander"));
  assert.match(
    (await oakum.ok(["plan", "-f", "-"], renamed)).stderr,
    new RegExp(`${line}; this needs --allow-destroy`),
  );
  assert.deepEqual(await deletedBy(renamed), machines);

  await oakum.ok(["pause", "shop"]);
  assert.match(await oakum.stdout([...APPLY, "--allow-destroy"], renamed), new RegExp(line));
  // What has been confirmed is not asked about again while it is under way.
  assert.doesNotMatch(await oakum.stdout(APPLY, renamed), /destroys/);
  await oakum.ok(["resume", "shop", "--wait"]);
  assert.deepEqual(
    (await machinesOf("shop")).map((name) => name.slice(0, 7)),
    ["shop-bd", "shop-bd"],
  );
  assert.match(await oakum.stdout(["events", "cluster", "shop"]), new RegExp(`DestructionRequested.*${line}`));
});

test("an apply that needs no confirmation still names what it destroys, as plan does, and replicas may be left out", async () => {
  await oakum.converge(documents(classOf("web"), clusterOf("web")));
  await oakum.ok(["scale", "web", "db", "4", "--wait"]);
  assert.match((await oakum.converge(clusterOf("web"))).stdout, /Cluster web unchanged/);
  assert.equal((await machinesOf("web")).length, 4);
  for (const edit of [clusterOf("web", { replicas: 2 }), documents(classOf("web", withCores(4)), clusterOf("web"))]) {
    const earlier = await machinesOf("web");
    const planned = await deletedBy(edit);
    const { destructions } = await oakum.json([...APPLY, "--wait"], edit);
    const left = await machinesOf("web");
    const gone = earlier.filter((name) => !left.includes(name));
    assert.deepEqual([gone.length, planned, destructions.flatMap(({ machines }) => machines)], [2, gone, gone]);
  }
});

test("a class edit that would replace machines is refused, and so is a scale that would through a patch", async () => {
  const expression = "builtin.machineDeployment.replicas + 1";
  const operations = [{ op: "replace", path: "/machine/constraints/cores", valueFrom: { expression } }];
  const patches = [{ name: "size", target: { deployments: ["db"] }, operations }];
  await oakum.converge(documents(classOf("cache", { ...withCores(2), ...IN_PLACE }, { patches }), clusterOf("cache")));
  const [machine] = await machinesOf("cache");
  const refusal = new RegExp(`Cluster cache: changing constraints of the group db replaces ${machine}`);
  await assertRefused(APPLY, classOf("cache", withCores(8)), refusal);
  await assertRefused(["scale", "cache", "db", "2"], undefined, refusal);
  await oakum.ok(["scale", "cache", "db", "2", "--allow-destroy", "--wait"]);
  assert.ok(!(await machinesOf("cache")).includes(machine));
});

test("an upgrade that replaces machines with volumes is refused, unless their group is deferred or InPlace", async () => {
  const clusterClass = classOf(
    "kube",
    { machine: WITH_VOLUME },
    { provisioner: "kubeadm", controlPlane: { machine: { provider: "sim" } } },
  );
  await oakum.converge(documents(clusterClass, clusterOf("kube", {}, { version: "1.34.1" })));
  await oakum.ok(["pause", "kube"]);
  const refusal = /changing version of the group db replaces kube-db-\w+; each successor takes over the volume data/;
  await assertRefused(["upgrade", "kube", "1.34.2"], undefined, refusal);
  const { stdout } = await oakum.applyManifest(clusterOf("kube", { deferUpgrade: true }, { version: "1.34.2" }));
  assert.match(
    stdout,
    /^Cluster kube updated\nCluster kube: changing version of the group control-plane replaces [\w-]+\n$/,
  );
  await assertRefused(APPLY, clusterOf("kube", {}, { version: "1.34.2" }), refusal);
  await oakum.applyManifest(clusterOf("kube", IN_PLACE, { version: "1.34.2" }));
});

test("a Rollout needs confirmation, stops at a cluster that the confirmation did not cover, and its undo needs its own", async () => {
  const pinned = (name) => clusterOf(name, {}, { class: "edge", classRevision: "1" });
  await oakum.converge(documents(classOf("edge", IN_PLACE), pinned("edge")));
  await oakum.applyManifest(classOf("edge", { ...withCores(4), ...IN_PLACE }));
  const [machine] = await machinesOf("edge");
  const rollout = resource("Rollout", "larger", { selector: {}, class: "edge", classRevision: "2" });
  await assertRefused(APPLY, rollout, new RegExp(`--allow-destroy:\n.*replaces ${machine}`));

  await oakum.ok(["pause", "edge"]);
  assert.match(await oakum.stdout([...APPLY, "--allow-destroy"], rollout), new RegExp(`replaces ${machine}`));
  assert.match(await oakum.stdout(APPLY, rollout), /^Rollout larger unchanged\n$/);
  await oakum.ok(["rollout", "pause", "larger"]);
  await oakum.converge(pinned("late"));
  const late = await machinesOf("late");
  await oakum.ok(["resume", "edge", "--wait"]);
  await oakum.ok(["rollout", "resume", "larger"]);
  await eventually(async () => {
    const { stdout } = await oakum.ok(["rollout", "status", "larger"]);
    assert.match(
      stdout,
      new RegExp(`late +failed .*replaces ${late}; if that is meant, apply the Rollout again with --allow-destroy`),
    );
  }, 90_000);
  assert.deepEqual([(await machinesOf("edge")).includes(machine), await machinesOf("late")], [false, late]);

  await oakum.ok([...APPLY, "--allow-destroy"], rollout);
  await oakum.ok(["rollout", "resume", "larger", "--wait"]);
  assert.notDeepEqual(await machinesOf("late"), late);
  await assertRefused(["rollout", "undo", "larger"], undefined, /--allow-destroy:\n.*replaces (edge|late)-db/);
  await oakum.ok(["rollout", "undo", "larger", "--allow-destroy"]);
  await eventually(async () => assert.equal(readyOf(await oakum.get("rollout", "larger")).reason, "Undone"), 90_000);
});
