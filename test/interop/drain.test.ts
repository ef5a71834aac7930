// Drains against the real API server, controllers and scheduler. The tests play the kubelet and a CSI driver.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { DrainBehavior, NodeAction } from "../../libs/api/index.js";
import { toDuration } from "../../libs/api/units.js";
import { UNFINISHED } from "../../libs/model/kubernetes/unfinished.js";
import { eventually } from "../support/eventually.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle, watchPolling } from "./loopback-control-plane.js";

const plane = new LoopbackControlPlane();
const PATIENCE_MS = 120_000;
const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments";
const TOLERATES_ALL = { tolerations: [{ operator: "Exists" }] };
/** Such a pod stays until the test confirms its end, as a kubelet would. */
const SLOW_TO_END = { terminationGracePeriodSeconds: 600 };
const ruleFor = (app, more) => ({ selector: { matchLabels: { app } }, ...more });
const until = (check) => eventually(check, PATIENCE_MS);

/** A Node and a namespace of one name, so that tests can run side by side. */
class Site {
  static async create(name) {
    const site = new Site(name);
    const annotations = { "volumes.kubernetes.io/controller-managed-attach-detach": "true" };
    await plane.create("/api/v1/namespaces", { metadata: { name } });
    await plane.create("/api/v1/nodes", {
      metadata: { name, labels: { site: name }, annotations },
      status: { capacity: { pods: "110" }, conditions: [{ type: "Ready", status: "True" }] },
    });
    return site;
  }

  constructor(name) {
    this.name = name;
    this.node = `/api/v1/nodes/${name}`;
    this.pods = `/api/v1/namespaces/${name}/pods`;
    this.budgets = `/apis/policy/v1/namespaces/${name}/poddisruptionbudgets`;
  }

  podSpec(more) {
    const containers = [{ name: "main", image: "none" }];
    return { nodeSelector: { site: this.name }, terminationGracePeriodSeconds: 0, containers, ...more };
  }

  /** Adds a running pod. Its label `app` is its name without a number at the end. */
  async addPod(name, spec) {
    const labels = { app: name.replace(/-\d+$/, "") };
    // A drain would wait for a pod with no owner. No garbage collector runs here, so the owner need not exist.
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: "owner" }];
    await plane.create(this.pods, {
      metadata: { name, labels, ownerReferences },
      spec: this.podSpec({ nodeName: this.name, ...spec }),
    });
    const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
    await plane.patch(`${this.pods}/${name}/status`, { status });
  }

  /**
   * Adds a workload with one pod, and resolves to that pod once the controller and the scheduler have put it on the
   * node.
   */
  async addWorkload(kind, app, spec) {
    const template = { metadata: { labels: { app } }, spec: this.podSpec(spec) };
    await plane.create(`/apis/apps/v1/namespaces/${this.name}/${kind.toLowerCase()}s`, {
      metadata: { name: app },
      spec: { selector: { matchLabels: { app } }, template },
    });
    return this.scheduledPod(app);
  }

  scheduledPod(app) {
    return until(async () => {
      const { items } = await plane.get(`${this.pods}?labelSelector=app=${app}`);
      assert.equal(items[0]?.spec.nodeName, this.name);
      return items[0];
    });
  }

  /** Adds a disruption budget that lets none of the app's pods go. */
  async addBudget(app, healthy = 1, name = app) {
    const spec = { minAvailable: healthy, selector: { matchLabels: { app } } };
    await plane.create(this.budgets, { metadata: { name }, spec });
    await until(async () => assert.equal((await plane.get(`${this.budgets}/${name}`)).status.currentHealthy, healthy));
  }

  /** Adds a claim and its PersistentVolume, called `SITE-NAME`. Resolves to the part of a pod's spec that uses it. */
  async addVolume(name, source) {
    const volumeName = `${this.name}-${name}`;
    const claims = `/api/v1/namespaces/${this.name}/persistentvolumeclaims`;
    const accessModes = ["ReadWriteOnce"];
    const size = { storage: "1Gi" };
    const csi = { driver: "disks.example.com", volumeHandle: volumeName };
    await plane.create("/api/v1/persistentvolumes", {
      metadata: { name: volumeName },
      spec: { accessModes, capacity: size, ...(source ?? { csi }) },
    });
    await plane.create(claims, {
      metadata: { name },
      spec: { accessModes, volumeName, resources: { requests: size } },
    });
    await until(async () => assert.equal((await plane.get(`${claims}/${name}`)).status.phase, "Bound"));
    return { volumes: [{ name, persistentVolumeClaim: { claimName: name } }] };
  }

  /** Attaches a volume that Kubernetes has asked for. Resolves to a function that lets it detach. */
  async attach(name) {
    const path = await until(async () => {
      const { items } = await plane.get(ATTACHMENTS);
      const wanted = items.find(({ spec }) => spec.source.persistentVolumeName === `${this.name}-${name}`);
      return `${ATTACHMENTS}/${wanted.metadata.name}`;
    });
    await plane.patch(path, { metadata: { finalizers: ["example.com/attacher"] } });
    await plane.patch(`${path}/status`, { status: { attached: true } });
    return () => plane.patch(path, { metadata: { finalizers: null } });
  }

  waitForAttachedVolumes(count) {
    return until(async () => assert.equal((await plane.get(this.node)).status.volumesAttached?.length, count));
  }

  async endPod(name) {
    await plane.remove(`${this.pods}/${name}`, { gracePeriodSeconds: 0 });
    await assert.rejects(plane.get(`${this.pods}/${name}`), /answered 404/);
  }

  isCordoned = async () => (await plane.get(this.node)).spec.unschedulable === true;
  uncordon = () => plane.run({ node: { action: NodeAction.UNCORDON, node: this.name } });

  /** Resolves to the pods' apps, with `(ending)` after those that have been evicted. */
  async apps() {
    const { items } = await plane.get(this.pods);
    return items.map(({ metadata }) => metadata.labels.app + (metadata.deletionTimestamp ? " (ending)" : ""));
  }

  attempt({ volumeDetachTimeout, ...more } = {}) {
    const node = { action: NodeAction.DRAIN, node: this.name, drainId: "first", ...more };
    return plane.run({ node, volumeDetachTimeout });
  }

  /** Makes attempts until one ends the drain, as the planner does. Resolves to what was left behind. */
  drain = (more) => until(() => this.attempt(more));

  /** Makes attempts until one says that it waits for exactly this. */
  async assertWaitsFor(cause, more) {
    const end = await until(async () => {
      try {
        await this.attempt(more);
        return "over";
      } catch (error) {
        assert.equal(error.message, UNFINISHED + cause);
        return "waiting";
      }
    });
    assert.equal(end, "waiting");
  }
}

const refusal = (pod, budget, healthy = 1) =>
  `the pod ${pod} cannot be evicted: The disruption budget ${budget} needs ${healthy} healthy pods and has ${healthy} currently`;

describe("drains against the real programs", { ...unless(obstacle), concurrency: true }, () => {
  before(() => plane.start(["disruption", "replicaset", "daemonset", "attachdetach", "persistentvolume-binder"]));
  after(() => plane.stop());

  test("a drain gets past a budget that yields only to a cordon, and one that yields once another pod has gone", async () => {
    const site = await Site.create("yielding");
    for (const name of ["a-storage", "b-primary", "c-user"]) await site.addPod(name);
    await site.addBudget("a-storage");
    await site.addBudget("b-primary");

    async function playOperators() {
      await until(async () => assert.ok(await site.isCordoned()));
      await plane.remove(`${site.budgets}/b-primary`);
      await until(async () => assert.ok(!(await site.apps()).includes("c-user")));
      await plane.remove(`${site.budgets}/a-storage`);
    }

    const [leftBehind] = await Promise.all([site.drain(), playOperators()]);
    assert.equal(leftBehind, "");
    assert.deepEqual(await site.apps(), []);
  });

  test("all refusals are reported together, the other pods go, and force deletes the rest", async () => {
    const site = await Site.create("refusing");
    for (const name of ["db", "free", "web-1", "web-2"]) await site.addPod(name);
    await site.addWorkload("DaemonSet", "daemon");
    await site.addBudget("db");
    await site.addBudget("web", 2);
    await site.assertWaitsFor(
      `${refusal("refusing/db", "db")}; ${refusal("refusing/web-1", "web", 2)} (also refusing/web-2)`,
    );
    assert.deepEqual(await site.apps(), ["daemon", "db", "web", "web"]);
    await site.drain({ force: true });
    assert.deepEqual(await site.apps(), ["daemon"]);
  });

  test("a pod that tolerates every taint is evicted once, though it comes back and the agent restarts", async () => {
    const site = await Site.create("tolerating");
    const first = await site.addWorkload("ReplicaSet", "operator", TOLERATES_ALL);
    await site.addPod("db");
    await site.addBudget("db");
    await site.assertWaitsFor(refusal("tolerating/db", "db"));
    const second = await site.scheduledPod("operator");
    assert.notEqual(second.metadata.uid, first.metadata.uid);

    await plane.remove(`${site.budgets}/db`);
    await site.drain();
    assert.equal((await site.scheduledPod("operator")).metadata.uid, second.metadata.uid);
    await site.drain({ drainId: "second" });
    assert.notEqual((await site.scheduledPod("operator")).metadata.uid, second.metadata.uid);
  });

  test("rules skip pods, put them in order, and let them complete", async () => {
    const site = await Site.create("ordered");
    for (const name of ["early", "plain", "storage"]) await site.addPod(name, SLOW_TO_END);
    for (const name of ["job", "kept"]) await site.addPod(name);
    const drainRules = [
      { namespaces: ["elsewhere"], behavior: DrainBehavior.SKIP },
      ruleFor("kept", { namespaces: ["ordered"], behavior: DrainBehavior.SKIP }),
      ruleFor("early", { order: -1 }),
      ruleFor("job", { behavior: DrainBehavior.WAIT_COMPLETED }),
      ruleFor("storage", { order: 10 }),
    ];
    await site.assertWaitsFor(
      "evicted, and not ended yet: ordered/early; later in the order: ordered/job, ordered/plain, ordered/storage",
      { drainRules },
    );

    await site.endPod("early");
    await site.assertWaitsFor(
      "evicted, and not ended yet: ordered/plain; not completed yet: ordered/job; later in the order: ordered/storage",
      { drainRules },
    );

    await site.endPod("plain");
    await plane.patch(`${site.pods}/job/status`, { status: { phase: "Succeeded" } });
    const drained = site.drain({ drainRules });
    await until(async () => assert.deepEqual(await site.apps(), ["job", "kept", "storage (ending)"]));
    await site.endPod("storage");
    assert.equal(await drained, "");
  });

  test("a drain waits until an evicted pod's volume has detached, and not for those of pods that stay", async () => {
    const site = await Site.create("volumes");
    const iscsi = { targetPortal: "192.0.2.9:3260", iqn: "iqn.2024-01.com.example:disk", lun: 0 };
    await site.addWorkload("DaemonSet", "daemon", await site.addVolume("logs"));
    await site.addPod("kept", await site.addVolume("cache", { iscsi }));
    await site.addPod("db", await site.addVolume("data"));
    await site.attach("logs");
    const letDetach = await site.attach("data");
    await site.waitForAttachedVolumes(3);

    const drainRules = [ruleFor("kept", { behavior: DrainBehavior.SKIP })];
    const cause = "volumes that are still attached: volumes-data";
    await site.assertWaitsFor(cause, { drainRules });
    // One attempt is shorter than this timeout, so its clock must outlast attempts.
    assert.equal(await site.drain({ drainRules, volumeDetachTimeout: toDuration(7_000) }), cause);

    await letDetach();
    assert.equal(await site.drain({ drainRules }), "");
    await site.waitForAttachedVolumes(2);
  });

  test("the timeout runs from the cordon, and then every pod is tried, and given time to end", async (t) => {
    const site = await Site.create("late");
    for (const name of ["db", "job", "twice"]) await site.addPod(name);
    await site.addPod("storage", SLOW_TO_END);
    await site.addBudget("db");
    await site.addBudget("twice", 1, "one");
    await site.addBudget("twice", 1, "other");
    const drainRules = [ruleFor("job", { behavior: DrainBehavior.WAIT_COMPLETED }), ruleFor("storage", { order: 1 })];

    const startedAtMs = Date.now();
    const drained = site.drain({ drainRules, drainTimeout: toDuration(7_000) });
    const assertStillWaiting = watchPolling(t, site.name, drained);
    await until(async () => assert.deepEqual(await site.apps(), ["db", "storage (ending)", "twice"]));
    assert.ok(Date.now() - startedAtMs >= 7_000);
    await assertStillWaiting();
    await site.endPod("storage");
    assert.match(await drained, /^the pod late\/db cannot be evicted: .*; the pod late\/twice .* more than one/);
  });

  test("the timeout does not end a drain while the API server fails to decide on an eviction", async () => {
    const site = await Site.create("undecided");
    await site.addPod("db");
    const webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    const webhook = {
      name: "broken.example.com",
      clientConfig: { service: { namespace: site.name, name: "missing" } },
      rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods/eviction"] }],
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": site.name } },
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
    };
    await plane.create(webhooks, { metadata: { name: "broken" }, webhooks: [webhook] });
    const dryRun = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: "db" } };
    await until(() => assert.rejects(plane.create(`${site.pods}/db/eviction?dryRun=All`, dryRun)));

    await assert.rejects(site.attempt({ drainTimeout: toDuration(1) }), {
      message: /^the pod undecided\/db cannot be evicted: .*failed calling webhook/,
    });

    await plane.remove(`${webhooks}/broken`);
    await site.drain({ drainTimeout: toDuration(1) });
    assert.deepEqual(await site.apps(), []);
  });

  test("on a node that is unreachable, pods are evicted in order and not waited for, and budgets still hold", async () => {
    const site = await Site.create("silent");
    for (const name of ["db", "storage", "web"]) await site.addPod(name, SLOW_TO_END);
    await site.addBudget("db");
    await plane.patch(`${site.node}/status`, { status: { conditions: [{ type: "Ready", status: "Unknown" }] } });
    const drainRules = [ruleFor("storage", { order: 1 })];
    await site.assertWaitsFor(`${refusal("silent/db", "db")}; later in the order: silent/storage`, { drainRules });
    await plane.remove(`${site.budgets}/db`);
    await site.drain({ drainRules });
    assert.deepEqual(await site.apps(), ["db (ending)", "storage (ending)", "web (ending)"]);
  });

  test("a drain that is called off leaves the Node as it was, with someone else's cordon if it had one", async () => {
    const site = await Site.create("called-off");
    await site.addPod("db");
    await site.addBudget("db");
    for (const unschedulable of [null, true]) {
      const before = await plane.patch(site.node, { spec: { unschedulable } });
      await site.assertWaitsFor(refusal("called-off/db", "db"));
      assert.ok(await site.isCordoned());
      await site.uncordon();
      const { metadata, spec } = await plane.get(site.node);
      assert.deepEqual(metadata.annotations, before.metadata.annotations);
      assert.deepEqual(spec, before.spec);
    }
  });

  test("a cordon that someone lifts is set again, and the pods that came meanwhile go too", async () => {
    const site = await Site.create("lifted");
    await site.drain();
    await plane.patch(site.node, { spec: { unschedulable: null } });
    await site.addPod("newcomer", TOLERATES_ALL);
    await site.drain();
    assert.equal(await site.isCordoned(), true);
    assert.deepEqual(await site.apps(), []);
  });

  test("a Node that is gone needs no deletion, drain or uncordon", async () => {
    const site = await Site.create("gone");
    for (const action of [NodeAction.DELETE_NODE, NodeAction.DELETE_NODE, NodeAction.DRAIN, NodeAction.UNCORDON]) {
      await plane.run({ node: { action, node: site.name } });
    }
    await assert.rejects(plane.get(site.node), /answered 404/);
  });
});
