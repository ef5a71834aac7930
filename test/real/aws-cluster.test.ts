// examples/aws.yaml from apply to destroy, against moto. The instances' hosts and their Kubernetes are simulated.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { FakeAws, NOTHING, ZONES } from "../support/aws.js";
import { HANG_UP, Refusal } from "../support/aws-proxy.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { documents } from "../support/manifests.js";
import { motoProgram } from "../support/moto.js";
import { Oakum } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";

const moto = await motoProgram();

describe("a cluster on aws", unless(moto.obstacle), () => {
  const aws = new FakeAws();
  const oakum = new Oakum();
  const test = sequentialTests(() => oakum.stdout(["why", "cluster", "shop"]));
  const [_provider, ...classAndCluster] = readFileSync(packageFile("examples/aws.yaml"), "utf8").split("\n---\n");
  const cluster = edited(
    edited(documents(...classAndCluster), "replicas: 3", "replicas: 1"),
    "replicas: 2",
    "replicas: 1",
  );

  before(() => Promise.all([aws.start(moto.path), oakum.up()]));
  after(async () => {
    await oakum.server?.stop();
    await aws.stop();
  });

  test("a Provider with wrong credentials says so, and shows none of them", async () => {
    aws.proxy.before = async () => {
      throw new Refusal("SignatureDoesNotMatch", 403, "x-amz-security-token:hunter2");
    };
    await oakum.applyManifest(aws.manifest());
    await oakum.waitForOutput(["why", "provider", "cloud"], /SignatureDoesNotMatch; check the credentials/);
    assert.doesNotMatch(oakum.server.output, /hunter2|Credential=/);
    aws.proxy.before = async () => {};
  });

  test("it comes up behind its balancers, despite a full zone, late reads and a lost reply", async () => {
    aws.bootSimulatedHosts();
    Object.assign(aws.proxy, { lagMs: 300, fullZones: [ZONES[0]] });
    aws.proxy.after = async ({ action }) => {
      if (action !== "RunInstances") return;
      aws.proxy.after = async () => {};
      throw HANG_UP;
    };
    await oakum.converge(documents(aws.manifest(), cluster), "3m");

    const [controlPlane, worker] = (await oakum.list("machines")).map(({ status }) => status);
    assert.deepEqual([controlPlane.zone, worker.zone], [ZONES[1], ZONES[1]]);
    assert.equal(worker.providerId, `aws:///${ZONES[1]}/${worker.instanceId}`);
    assert.equal(aws.proxy.made.filter(({ action }) => action === "RunInstances").length, 2);
    const members = [`${controlPlane.addresses[0]}:6443`, `${worker.addresses[0]}:30080`].sort();
    await eventually(async () => assert.deepEqual(await aws.members(), members));
    await oakum.waitForOutput(["status", "shop"], /\.elb\.invalid is a load balancer of Provider cloud, 1 member\n/);
    await oakum.waitForOutput(["status", "shop"], /Ingress http at oakum-\S+\.elb\.invalid, 1 member\n/);
  });

  test("edits that would strand what it has made are refused", async () => {
    const refuse = (settings, error) =>
      oakum.fails(["apply", "-f", "-"], { code: 2, error, input: aws.manifest(settings) });
    await refuse({ region: "eu-west-1" }, /region: cannot be changed from us-east-1/);
    await refuse(
      { balancers: { "shop/http": { internetFacing: true } } },
      /cannot be changed while the balancer exists/,
    );
  });

  test("destroy leaves nothing", async () => {
    await oakum.ok(["destroy", "-f", "-", "--yes"], documents(aws.manifest(), cluster));
    assert.deepEqual(await aws.inventory(), NOTHING);
  });
});
