// The example module, with the real tofu and the real AWS provider, against moto on loopback.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe } from "node:test";
import * as ec2 from "@aws-sdk/client-ec2";
import { parseAllDocuments } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { findProgram } from "../../libs/base/programs.js";
import { documents, resource } from "../support/manifests.js";
import { MOTO_ENVIRONMENT, motoProgram, startMoto } from "../support/moto.js";
import { readyStateOf } from "../support/oakum.js";
import { enrolFrom, killTofu, startDriverBench, tofuProgram, waitForReadiness } from "../support/opentofu.js";
import { assertConforms } from "../support/providers.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { ThreeServices } from "../support/three-services.js";
import { condaEnvironment } from "../support/tool-cache.js";

const tofu = await tofuProgram();
const moto = await motoProgram();
const obstacle = findProgram("micromamba") ? undefined : "there is no micromamba to fetch the AWS provider with";
const ZONES = ["us-east-1a", "us-east-1b"];
const LONG_MS = 600_000;

/** Resolves to a mirror with conda-forge's build of the provider, under the name by which OpenTofu asks for it. */
async function awsProviderMirror() {
  const plugins = join(await condaEnvironment("terraform-provider-aws", ["terraform-provider-aws"]), "plugins");
  const mirror = scratch();
  const program = readdirSync(plugins, { recursive: true }).find((path) => /terraform-provider-aws_v[^/]+$/.test(path));
  const link = join(mirror, dirname(program).replace(/^[^/]+/, "registry.opentofu.org"));
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(join(plugins, dirname(program)), link);
  return mirror;
}

/** Passes calls on to moto. It can hold back the reply to a call that moto has already carried out. */
async function startGate(motoUrl) {
  let held;
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const { authorization, "content-type": type } = request.headers;
    const reply = await fetch(motoUrl + request.url, {
      method: "POST",
      body,
      headers: { authorization, "content-type": type },
    });
    const content = await reply.text();
    if (held && new URLSearchParams(body).get("Action") === held.action) await held.wait();
    response.writeHead(reply.status, { "content-type": "text/xml" }).end(content);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** Resolves, when the call has been made, to a function that lets its reply go. */
    holdReplyTo: (action) =>
      new Promise((onHeld) => {
        const wait = () => {
          held = undefined;
          return new Promise(onHeld);
        };
        held = { action, wait };
      }),
    stop: () => server.close().closeAllConnections(),
  };
}

const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").trim().split(" ").map(Number);

describe("the example module on moto", unless(tofu.obstacle ?? moto.obstacle ?? obstacle), () => {
  const test = sequentialTests();
  const oakum = new ThreeServices();
  const example = parseAllDocuments(readFileSync(packageFile("examples/opentofu/machine.yaml"), "utf8"));
  const [secret, provider, machine] = example.map((document) => document.toJS());
  let server;
  let gate;
  let client;

  before(async () => {
    server = await startMoto(moto.path);
    gate = await startGate(server.url);
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, ...environment } = MOTO_ENVIRONMENT;
    client = new ec2.EC2Client({
      region: "us-east-1",
      endpoint: server.url,
      credentials: { accessKeyId, secretAccessKey },
    });
    const { Subnets } = await client.send(new ec2.DescribeSubnetsCommand({}));
    const { SecurityGroups } = await client.send(new ec2.DescribeSecurityGroupsCommand({}));
    const { Images } = await client.send(new ec2.DescribeImagesCommand({ Owners: ["amazon"] }));

    secret.spec.data = { id: accessKeyId, secret: secretAccessKey };
    provider.spec.images[0].source = Images.find(({ RootDeviceType }) => RootDeviceType === "ebs").ImageId;
    Object.assign(provider.spec.opentofu, {
      program: tofu.path,
      module: packageFile("examples/opentofu/aws"),
      providerMirror: await awsProviderMirror(),
      // The endpoint is that of every service. Anything else would go to a proxy that does not exist.
      environment: {
        ...environment,
        AWS_ENDPOINT_URL: gate.url,
        HTTPS_PROXY: "127.0.0.1:1",
        HTTP_PROXY: "127.0.0.1:1",
      },
      variables: {
        subnets: Object.fromEntries(Subnets.map((subnet) => [subnet.AvailabilityZone, subnet.SubnetId])),
        security_groups: [SecurityGroups[0].GroupId],
      },
    });
    await oakum.start();
  });

  after(async () => {
    await oakum.stop();
    gate?.stop();
    server?.stop();
  });

  /** Resolves to the instances that are not terminated, or to those of them with a machine's tag. */
  async function running(machineUid) {
    const Filters = machineUid ? [{ Name: "tag:oakum/machine-uid", Values: [machineUid] }] : undefined;
    const { Reservations } = await client.send(new ec2.DescribeInstancesCommand({ Filters }));
    return Reservations.flatMap(({ Instances }) => Instances).filter(({ State }) => State.Name !== "terminated");
  }

  const waitUntil = (name, pattern) => waitForReadiness(oakum, "machine", name, pattern, LONG_MS);

  async function remove(name) {
    await oakum.ok(["delete", "machine", name, "--yes", "--wait", "--timeout", "10m"]);
    assert.deepEqual(await running(), []);
  }

  /** Declares a machine, and resolves once moto has carried out this call of its apply. */
  async function startUntil(action, document) {
    const held = gate.holdReplyTo(action);
    await oakum.applyManifest(document);
    return held;
  }

  test("passes the conformance suite", async (t) => {
    const bench = await startDriverBench();
    t.after(() => bench.stop());
    const replica = bench.newReplica();
    const { opentofu, images } = provider.spec;
    const environment = { ...opentofu.environment, ...MOTO_ENVIRONMENT };
    const open = (owner) => replica.open({ ...opentofu, environment, secretEnvironment: {} }, owner);
    await assertConforms(open, { images, zone: ZONES[1], boot: { userData: "#cloud-config\n" } }, 7, LONG_MS);

    const { Reservations } = await client.send(new ec2.DescribeInstancesCommand({}));
    const made = Reservations.flatMap(({ Instances }) => Instances);
    assert.deepEqual(
      made.map(({ State, Placement }) => [State.Name, Placement.AvailabilityZone]),
      [["terminated", ZONES[1]]],
    );
  });

  test("a machine lives its whole life, although the provisioner is killed in the middle of the launch", async (t) => {
    const hub = { hub: oakum.addresses["node-agent"], publicHub: oakum.addresses.public };
    Object.assign(provider.spec, hub, { retryDelay: "1s" });
    await oakum.converge(documents(JSON.stringify(secret), JSON.stringify(provider)), "10m");
    const release = await startUntil("RunInstances", JSON.stringify(machine));
    await oakum.servers.provisioner.stop("SIGKILL");
    await oakum.serve("provisioner");
    await waitUntil("web-1", /^EarlierCallRunning/);
    release();

    const { status } = await waitUntil("web-1", /^WaitingForAgent/);
    const [{ InstanceId, InstanceType, PrivateIpAddress }, ...others] = await running();
    assert.deepEqual([others, InstanceType], [[], "t3.small"]);
    assert.deepEqual([status.instanceId, status.addresses], [InstanceId, [PrivateIpAddress]]);
    assert.equal(status.providerId, `aws:///${status.zone}/${InstanceId}`);

    const { UserData } = await client.send(
      new ec2.DescribeInstanceAttributeCommand({ InstanceId, Attribute: "userData" }),
    );
    const agent = enrolFrom(Buffer.from(UserData.Value, "base64").toString(), "web-1");
    t.after(() => agent.stop());
    await oakum.converge(JSON.stringify(machine));
    await remove("web-1");
  });

  test("a provisioner that is stopped while the instance boots leaves nothing behind", async () => {
    await startUntil("DescribeInstances", resource("Machine", "web-2", { provider: "ec2" }));
    assert.equal(await oakum.servers.provisioner.stop(), 0);
    await oakum.serve("provisioner");

    const { status } = await waitUntil("web-2", /^WaitingForAgent/);
    assert.deepEqual(
      (await running()).map(({ InstanceId }) => InstanceId),
      [status.instanceId],
    );
    await remove("web-2");
  });

  test("after tofu is killed too, the tag in the message finds the one instance that is left", async () => {
    await startUntil("RunInstances", resource("Machine", "web-3", { provider: "ec2" }));
    const [keeperPid] = childrenOf(oakum.servers.provisioner.pid);
    const [tofuPid] = childrenOf(keeperPid);
    await oakum.servers.provisioner.stop("SIGKILL");
    killTofu(tofuPid, { withKeeper: true });
    await oakum.serve("provisioner");

    const message = readyStateOf(await waitUntil("web-3", /^StartInterrupted/));
    const [, machineUid] = /tag oakum\/machine-uid=([\w-]+): aws_instance.machine$/.exec(message);
    const left = await running(machineUid);
    assert.deepEqual([left.length, (await running()).length], [1, 1]);

    await client.send(new ec2.TerminateInstancesCommand({ InstanceIds: [left[0].InstanceId] }));
    await oakum.ok(["machine", "retry", "web-3"]);
    await waitUntil("web-3", /^WaitingForAgent/);
    assert.equal((await running()).length, 1);
    await remove("web-3");
  });
});
