// The provisioner's process is killed around its calls to AWS, while AWS is late to list what those calls have made.
import assert from "node:assert/strict";
import { afterEach, beforeEach, describe, test } from "node:test";
import { FakeAws, NOTHING } from "../support/aws.js";
import { HANG_UP, isMutating } from "../support/aws-proxy.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { motoProgram } from "../support/moto.js";
import { unless } from "../support/skip.js";
import { ThreeServices } from "../support/three-services.js";

/** What is new stays unlisted until a provisioner has been calling for this long without being killed. */
const LAG_AFTER_RESTART_MS = 4_000;
const SETTINGS = { readDelay: "90s" };
const moto = await motoProgram();

function clusterManifest(cores) {
  const machine = { provider: "cloud", constraints: { cores }, volumes: { data: { size: "1GiB" } } };
  return documents(
    resource("ClusterClass", "db", { provisioner: "plain", workers: { deployments: [{ name: "server", machine }] } }),
    resource("Cluster", "shop", {
      class: "db",
      classRevision: "latest",
      workers: { deployments: [{ name: "db", class: "server", replicas: 1 }] },
      ingresses: [{ name: "sql", via: "provider", port: 5432, groups: ["db"] }],
    }),
  );
}

/** Kills the provisioner in the calls that `shouldKill` selects, and has `whileDown` and a restart follow each kill. */
class Killer {
  kills = 0;
  /** The points at which a call has been cut off by a kill, as `MOMENT ACTION`. */
  moments = new Set();
  shouldKill = () => false;
  whileDown = async () => {};
  restarted = Promise.resolve();
  #oakum;
  #proxy;
  #isDown = false;
  #catchUpTimer;

  constructor(oakum, proxy) {
    this.#oakum = oakum;
    this.#proxy = proxy;
    proxy.lagMs = 3_600_000;
    proxy.before = async (call) => {
      if (this.#isDown) throw HANG_UP;
      call.killsBefore = this.kills;
      // A restarted provisioner can call before it has said that it is ready.
      await this.restarted;
      await this.#consider("before", call);
    };
    proxy.after = async (call, { status }) => {
      if (status === 200) await this.#consider("after", call);
    };
  }

  async #consider(moment, call) {
    const isFromDeadProcess = call.killsBefore !== this.kills;
    if (!isFromDeadProcess && !this.shouldKill(moment, call)) {
      this.#catchUpTimer ??= setTimeout(() => this.#catchUp(), LAG_AFTER_RESTART_MS);
      return;
    }
    this.moments.add(`${moment} ${call.action}`);
    // Calls run side by side, so the kill in one can also cut off another.
    if (isFromDeadProcess) throw HANG_UP;
    this.kills++;
    this.#stopTimer();
    this.restarted = this.#killAndRestart();
    throw HANG_UP;
  }

  async #killAndRestart() {
    this.#isDown = true;
    await this.#oakum.servers.provisioner.stop("SIGKILL");
    await this.whileDown();
    this.#isDown = false;
    await this.#oakum.serve("provisioner");
  }

  #catchUp() {
    this.#stopTimer();
    this.#proxy.catchUp();
  }

  #stopTimer() {
    clearTimeout(this.#catchUpTimer);
    this.#catchUpTimer = undefined;
  }
}

/**
 * Selects each distinct write once before and once after its effect, the first read that follows each write, and the
 * first read of each action. A read has no effect, so one kill stands for both of its sides.
 */
function everyCall() {
  const seen = new Set();
  let lastWrite = "";
  function isFirst(key) {
    const isNew = !seen.has(key);
    seen.add(key);
    return isNew;
  }
  return (moment, call) => {
    if (!isMutating(call)) return moment === "before" && (isFirst(call.action) || isFirst(`read after ${lastWrite}`));
    const { ClientToken: _token, ...request } = call.params;
    const write = JSON.stringify(request);
    if (moment === "after") lastWrite = write;
    return isFirst(`${moment} ${write}`);
  };
}

describe("killing the provisioner", unless(moto.obstacle), () => {
  let aws;
  let oakum;
  let killer;
  const manifest = (cores = 2) => documents(aws.manifest(SETTINGS), clusterManifest(cores));

  function timesMade() {
    const times = {};
    for (const { action } of aws.proxy.made) times[action] = (times[action] ?? 0) + 1;
    return times;
  }

  async function destroyAll() {
    await oakum.ok(["destroy", "-f", "-", "--yes", "--delete-volumes", "--timeout", "30m"], manifest());
    assert.deepEqual(await aws.inventory(), NOTHING);
    assert.deepEqual([...(await oakum.sql`select name from oakum.resources where kind = 'AwsCreation'`)], []);
  }

  beforeEach(async () => {
    [aws, oakum] = await Promise.all([new FakeAws().start(moto.path), new ThreeServices().start()]);
    aws.bootSimulatedHosts();
    killer = new Killer(oakum, aws.proxy);
  });

  afterEach(async () => {
    killer.shouldKill = () => false;
    await killer.restarted;
    await aws.stop();
    await oakum.stop();
  });

  test("before and after every call of a cluster's life leaks and doubles nothing", async (t) => {
    async function converge(cores) {
      await oakum.ok(["apply", "-f", "-", "--allow-destroy", "--wait", "--timeout", "30m"], manifest(cores));
      // The root disk and the data volume; a group for the machines and one for the balancer.
      const one = { instances: 1, volumes: 2, securityGroups: 2, targetGroups: 1, loadBalancers: 1 };
      assert.deepEqual(await aws.inventory(), one);
      const [{ InstanceId, PrivateIpAddress, BlockDeviceMappings }] = await aws.instances();
      assert.equal((await oakum.list("machines"))[0].status.instanceId, InstanceId);
      await eventually(async () => assert.deepEqual(await aws.members(), [`${PrivateIpAddress}:5432`]), 120_000);
      return BlockDeviceMappings.find(({ DeviceName }) => DeviceName === "/dev/sdf").Ebs.VolumeId;
    }

    killer.shouldKill = everyCall();
    const firstVolume = await converge(2);
    assert.equal(await converge(4), firstVolume);
    await destroyAll();

    assert.deepEqual(timesMade(), {
      RunInstances: 2,
      CreateVolume: 1,
      CreateSecurityGroup: 2,
      CreateTargetGroup: 1,
      CreateLoadBalancer: 1,
    });
    const writes = new Set(aws.proxy.calls.filter(isMutating).map(({ action }) => action));
    const moments = [...writes].flatMap((action) => [`before ${action}`, `after ${action}`]);
    assert.deepEqual(
      moments.filter((moment) => !killer.moments.has(moment)),
      [],
    );
    t.diagnostic(`${killer.kills} kills, around ${writes.size} actions that write`);
  });

  for (const action of [
    "RunInstances",
    "CreateVolume",
    "CreateSecurityGroup",
    "CreateTargetGroup",
    "CreateLoadBalancer",
  ]) {
    test(`after ${action}, and deleting what it was for before that is listed, leaks nothing`, async () => {
      const isForMachine = action === "RunInstances" || action === "CreateVolume";
      const machine = resource("Machine", "lone", { provider: "cloud", volumes: { data: { size: "1GiB" } } });
      const subject = isForMachine ? ["machine", "lone"] : ["cluster", "shop"];
      const deleted = new Promise((resolve) => {
        killer.whileDown = async () => resolve(await oakum.run(["delete", ...subject, "--yes"]));
      });
      killer.shouldKill = (moment, call) => killer.kills === 0 && moment === "after" && call.action === action;
      await oakum.applyManifest(isForMachine ? documents(aws.manifest(SETTINGS), machine) : manifest());
      const { code, stderr } = await deleted;
      assert.equal(code, 0, stderr);
      await killer.restarted;

      // A volume that no instance has used goes by itself. One that oakum had lost track of would be kept as found.
      if (isForMachine) await eventually(async () => assert.deepEqual(await oakum.names("volumes"), []), 120_000);
      await destroyAll();
      assert.ok(timesMade()[action] > 0);
    });
  }
});
