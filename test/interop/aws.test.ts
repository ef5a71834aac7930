// The aws backend on the real SDK, against moto and a proxy that adds AWS's faults.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { after, afterEach, before, beforeEach, describe, test } from "node:test";
import { AwsSettings, InstanceSpec, ProviderResource } from "../../libs/api/index.js";
import { kinds, referenceTo } from "../../libs/api/kinds.js";
import { DAY_MS, toDuration } from "../../libs/api/units.js";
import { packageFile } from "../../libs/base/package-files.js";
import { Store } from "../../libs/store/store.js";
import { create } from "../../libs/store/writes.js";
import { AwsBackend } from "../../services/provisioner/providers/aws/backend.js";
import { CreationLog } from "../../services/provisioner/providers/aws/creation-log.js";
import { ACCESS_KEY, FakeAws, NOTHING, REGION, tagsOf, ZONES } from "../support/aws.js";
import { HANG_UP, isMutating, Refusal, throttling } from "../support/aws-proxy.js";
import { motoProgram } from "../support/moto.js";
import { startPostgres } from "../support/postgres.js";
import { assertConforms } from "../support/providers.js";
import { unless } from "../support/skip.js";

const GIB = 1024 ** 3;
const FOR_EVER_MS = 3_600_000;
const TEST_TIMEOUT_MS = 60_000;
const [ZONE_A, ZONE_B] = ZONES;
const moto = await motoProgram();

describe("the aws backend", unless(moto.obstacle), () => {
  const aws = new FakeAws();
  let signal;
  let postgres;
  let store;
  let provider;
  let proxy;
  let owner = randomUUID();

  const creationsOf = (name) => new CreationLog(store, name, referenceTo(kinds.provider, provider));

  /** Each backend is new, as after a restart: only the store and AWS know what an earlier one did. */
  function open(settings = {}, name = owner) {
    return new AwsBackend({
      owner: name,
      settings: AwsSettings.fromPartial({ region: REGION, endpoint: proxy.url, subnets: aws.subnets, ...settings }),
      zones: [],
      accessKey: ACCESS_KEY,
      creations: creationsOf(name),
    });
  }

  function machine(more = {}) {
    const basics = { name: "web-1", project: "default", machineUid: randomUUID(), zone: ZONE_A, jobs: ["host"] };
    const boot = { userData: "#cloud-config\n{}\n" };
    return InstanceSpec.fromPartial({ ...basics, images: [{ source: aws.image }], boot, ...more });
  }

  const volume = (id) =>
    ProviderResource.fromPartial({ kind: "volume", id, name: "web-1/data", volume: { size: 1.5 * GIB, zone: ZONE_A } });
  const balancer = (more = {}) =>
    ProviderResource.fromPartial({
      kind: "balancer",
      id: "oakum-balancer-1",
      name: "shop/web",
      balancer: { port: 443, targetPort: 8443, members: ["10.9.0.11"], ...more },
    });
  const ensure = (resource, settings) => open(settings).resources.ensure(resource, [], signal);

  /** Makes the next call of an action fail, before or after its effect. */
  function failOnce(moment, action, error, then = () => {}) {
    proxy[moment] = async (call) => {
      if (call.action !== action) return;
      proxy[moment] = async () => {};
      then();
      throw error;
    };
  }

  /** Loses the reply to a call that makes something, and keeps that thing out of the next three lists. */
  function loseAndHide(action) {
    proxy.before = async (call) => {
      if (call.action === action) proxy.lagMs = FOR_EVER_MS;
    };
    failOnce("after", action, HANG_UP, () => {
      proxy.lagMs = 0;
      let listsLeft = 3;
      proxy.before = async (call) => {
        if (call.action === action.replace(/^(Run|Create)(.*?)s?$/, "Describe$2s") && listsLeft-- === 0)
          proxy.catchUp();
      };
    });
  }

  /** Resolves to what the proxy has seen made while `work` ran. */
  async function madeBy(work) {
    const earlier = proxy.made.length;
    await work();
    return proxy.made.slice(earlier).map(({ action }) => action);
  }

  /** Resolves to the inbound rules of oakum's groups, with each group's name in place of its id. */
  async function rules() {
    const groups = await aws.securityGroups();
    const nameOf = (id) => tagsOf(groups.find(({ GroupId }) => GroupId === id)).Name;
    return groups
      .flatMap(({ GroupId, IpPermissions }) =>
        IpPermissions.flatMap(({ FromPort, IpRanges, UserIdGroupPairs }) => {
          const sources = [
            ...IpRanges.map(({ CidrIp }) => CidrIp),
            ...UserIdGroupPairs.map((pair) => nameOf(pair.GroupId)),
          ];
          return sources.map((source) => `${source} > ${nameOf(GroupId)}:${FromPort ?? "all"}`);
        }),
      )
      .sort();
  }

  before(async () => {
    [postgres] = await Promise.all([startPostgres(), aws.start(moto.path)]);
    proxy = aws.proxy;
    store = await Store.open(await postgres.newDatabase());
    const project = create(kinds.project, { metadata: { name: "default" } });
    const write = create(kinds.provider, { metadata: { project: "default", name: "cloud" }, spec: { type: "aws" } });
    await store.commit({ writes: [project, write] });
    provider = write.resource;
  });

  beforeEach(() => {
    signal = AbortSignal.timeout(TEST_TIMEOUT_MS);
  });

  // Every test ends as a deleted Provider does, and must leave nothing at AWS or in the store.
  afterEach(async () => {
    Object.assign(proxy, { lagMs: 0, slowReads: 0, fullZones: [], before: async () => {}, after: async () => {} });
    proxy.catchUp();
    const backend = open({ readDelay: toDuration(1) });
    for (const { machineUid } of await backend.list(signal)) await backend.stop(machineUid, signal);
    for (const kind of ["balancer", "volume"]) {
      for (const id of await backend.resources.list(kind, signal)) await backend.resources.delete(kind, id, signal);
    }
    await backend.cleanUp(signal);
    assert.deepEqual(await aws.inventory(), NOTHING);
    assert.deepEqual(await creationsOf(owner).readAll(), []);
    owner = randomUUID();
  });

  after(async () => {
    await aws.stop();
    await store?.close();
    await postgres?.stop();
  });

  test("passes the conformance suite, with late reads, slow starts and throttling", async () => {
    proxy.lagMs = 150;
    proxy.slowReads = 1;
    const throttled = new Set();
    proxy.before = async (call) => {
      if (!/^(Run|Terminate|Create)/.test(call.action) || throttled.has(call.action)) return;
      throttled.add(call.action);
      throw throttling(call);
    };
    const owners = [];
    async function openAs(name) {
      owners.push(name);
      return open({}, name);
    }
    await assertConforms(openAs, { images: [{ source: aws.image }] }, 13);
    owner = owners[0];
  });

  test("launches an instance with its tags, an encrypted disk and closed metadata", async () => {
    const { GroupId } = await aws.ec2.createSecurityGroup({ GroupName: "ssh", Description: "x", VpcId: aws.vpcId });
    const backend = open({ securityGroups: [GroupId], tags: { team: "shop" } });
    assert.deepEqual((await backend.describe(signal)).zones, ZONES);
    const spec = machine({
      zone: ZONE_B,
      jobs: ["worker"],
      tags: { "oakum/cluster": "prod", "oakum/owner": "someone else" },
      constraints: { cores: 3, rootDisk: 30 * GIB },
    });
    const { id, providerId, addresses, hardware } = await backend.start(spec, signal);

    const [instance] = await aws.instances();
    assert.equal(providerId, `aws:///${ZONE_B}/${id}`);
    assert.deepEqual(addresses, [instance.PrivateIpAddress]);
    assert.match(addresses[0], /^10\.9\.1\./);
    const { architecture, cores, memory, rootDisk, tags } = hardware;
    assert.deepEqual([architecture, cores, memory, rootDisk, tags], ["amd64", 4, 16 * GIB, 30 * GIB, ["m6i.xlarge"]]);
    assert.deepEqual(tagsOf(instance), {
      Name: "web-1",
      team: "shop",
      "kubernetes.io/cluster/default.prod": "owned",
      "oakum/cluster": "prod",
      "oakum/machine-uid": spec.machineUid,
      "oakum/owner": owner,
    });
    const { HttpTokens, HttpPutResponseHopLimit } = instance.MetadataOptions;
    assert.deepEqual([HttpTokens, HttpPutResponseHopLimit], ["required", 1]);
    assert.equal((await aws.ec2.describeVolumes({})).Volumes[0].Encrypted, true);
    assert.equal(proxy.made.at(-1).params["NetworkInterface.1.SecurityGroupId.2"], GroupId);
    assert.deepEqual(await rules(), ["oakum machines > oakum machines:all"]);
    assert.equal(await aws.userDataOf(id), spec.boot.userData);
    assert.match(await backend.readConsole(spec.machineUid, signal), /Linux version/);
    assert.deepEqual(await backend.resources.list("volume", signal), []);
  });

  test("puts an instance into the Subnet of each of its spaces", async () => {
    const id = await aws.addSubnet("10.9.7.0/24", ZONE_A);
    const subnets = [
      { space: "back", id, zones: [ZONE_A] },
      { space: "front", id: aws.subnets[1], zones: [ZONE_B] },
      { space: "front", id: aws.subnets[0], zones: [ZONE_A] },
    ];
    const { addresses } = await open().start(machine({ subnets }), signal);
    assert.match(addresses.join(), /^10\.9\.7\.\d+,10\.9\.0\.\d+$/);
  });

  test("leaves alone a user's copy of an instance, though that has its tags", async () => {
    const spec = machine();
    const { id } = await open().start(spec, signal);
    const [{ Tags }] = await aws.instances();
    const TagSpecifications = [{ ResourceType: "instance", Tags }];
    const copy = await aws.ec2.runInstances({ ImageId: aws.image, MinCount: 1, MaxCount: 1, TagSpecifications });
    const InstanceIds = [copy.Instances[0].InstanceId];

    assert.equal((await open().list(signal)).map((instance) => instance.id).join(), id);
    await open().stop(spec.machineUid, signal);
    assert.equal((await aws.instances()).map(({ InstanceId }) => InstanceId).join(), InstanceIds[0]);
    await aws.ec2.terminateInstances({ InstanceIds });
  });

  for (const [name, change] of [
    ["in the same zone", {}],
    ["with other user data", { boot: { userData: "#cloud-config\n{ packages: [git] }\n" } }],
    ["in another zone", { zone: ZONE_B }],
  ]) {
    test(`after a lost reply, a start ${name} finds the instance that is not listed yet`, async () => {
      const spec = machine();
      loseAndHide("RunInstances");
      await assert.rejects(open().start(spec, signal), { reason: "Unreachable", zonal: false });
      assert.deepEqual(await open().list(signal), []);

      const instance = await open().start({ ...spec, ...change }, signal);
      assert.equal(instance.zone, ZONE_A);
      assert.equal((await aws.instances()).length, 1);
    });
  }

  test("a stop destroys an instance that is not listed yet, also after a later try was refused", async () => {
    const spec = machine();
    loseAndHide("RunInstances");
    await assert.rejects(open().start(spec, signal), { reason: "Unreachable" });
    const catchUpLater = proxy.before;
    failOnce("before", "RunInstances", new Refusal("UnauthorizedOperation", 403));
    await assert.rejects(open().start(spec, signal), /aws-iam-policy.json/);

    proxy.before = catchUpLater;
    await open().stop(spec.machineUid, signal);
    assert.deepEqual(await aws.instances(), []);
  });

  test("a request that never arrived holds up another zone only for readDelay", async () => {
    const spec = machine();
    failOnce("before", "RunInstances", HANG_UP);
    await assert.rejects(open().start(spec, signal), { reason: "Unreachable", zonal: false });
    const instance = await open({ readDelay: toDuration(300) }).start({ ...spec, zone: ZONE_B }, signal);
    assert.equal(instance.zone, ZONE_B);
  });

  test("a full zone sends a start to the next at once, and a used-up quota does not", async () => {
    const spec = machine();
    proxy.fullZones = [ZONE_A];
    await assert.rejects(open().start(spec, signal), { reason: "InsufficientResources", zonal: true });
    assert.equal(await creationsOf(owner).read({ kind: "instance", id: spec.machineUid }), undefined);

    failOnce("before", "RunInstances", new Refusal("VcpuLimitExceeded"));
    const inZoneB = { ...spec, zone: ZONE_B };
    await assert.rejects(open().start(inZoneB, signal), { reason: "InsufficientResources", zonal: false });
    assert.equal((await open().start(inZoneB, signal)).zone, ZONE_B);
  });

  test("a machine gets a new instance after its first was stopped, or was ended by someone else", async () => {
    const spec = machine();
    const first = await open().start(spec, signal);
    await open().stop(spec.machineUid, signal);
    const second = await open().start(spec, signal);
    await aws.ec2.terminateInstances({ InstanceIds: [second.id] });
    const third = await open().start(spec, signal);
    assert.equal(new Set([first.id, second.id, third.id]).size, 3);
    assert.equal((await aws.instances()).length, 1);
  });

  test("reports an instance that EC2 ends as it starts, and launches another at the next try", async () => {
    const spec = machine();
    proxy.after = async ({ action }) => {
      if (action === "RunInstances") await aws.ec2.terminateInstances({ InstanceIds: [proxy.made.at(-1).id] });
    };
    await assert.rejects(open().start(spec, signal), /EC2 has ended the instance i-\w+ as it started: Client.User/);
    proxy.after = async () => {};
    await open().start(spec, signal);
    assert.equal((await aws.instances()).length, 1);
  });

  test("refuses what cannot work, with the remedy, before it launches anything", async () => {
    const elsewhere = (await aws.ec2.describeSubnets({})).Subnets.find(({ VpcId }) => VpcId !== aws.vpcId).SubnetId;
    const starts = [
      [{ images: [{ source: "ami-00000000" }] }, /InvalidAMIID.NotFound.*correct the Provider's images/],
      [{ constraints: { architecture: "arm64" } }, /is for amd64; correct its architecture/],
      [{ placement: "m6i.hugge" }, /has no instance type m6i.hugge/],
      [
        { placement: "t3.micro", constraints: { memory: 4 * GIB } },
        /t3.micro has amd64, 2 cores, 1GiB, and the machine/,
      ],
      [{ constraints: { cores: 4000 } }, /asks for amd64, 4000 cores; add such a type/],
      [{ boot: { userData: "é".repeat(8_193) } }, /has 16386 bytes, and EC2 takes 16384; shorten/],
      [{ tags: { "aws:team": "x" } }, /starts with aws:/],
      [{ subnets: [{ space: "a", id: aws.subnets[1], zones: [ZONE_A] }] }, /is in us-east-1b; correct the zones/],
      [{ volumes: [{ name: "data", id: "vol-00000000", existing: true }] }, /vol-00000000, does not exist/],
    ];
    const made = await madeBy(async () => {
      for (const [spec, message] of starts) {
        await assert.rejects(open().start(machine(spec), signal), { reason: "InvalidConfiguration", message });
      }
    });
    assert.deepEqual(made, ["CreateSecurityGroup"]);

    const providers = [
      [{ subnets: ["subnet-00000000"] }, /has no subnet subnet-00000000 in us-east-1/],
      [{ subnets: [aws.subnets[0], elsewhere] }, /and the other subnets in vpc-/],
      [{ subnets: [] }, /cannot move to another VPC/],
      [{ securityGroups: ["sg-00000000"] }, /has no security group sg-00000000/],
      [{ instanceTypes: ["m6i.hugge"] }, /correct aws.instanceTypes/],
    ];
    for (const [settings, message] of providers) await assert.rejects(open(settings).describe(signal), message);
    assert.ok((await open({ subnets: [] }, "another").describe(signal)).zones.length > ZONES.length);
  });

  test("a volume passes to a successor in its zone, and only once its first instance has gone", async () => {
    proxy.slowReads = 1;
    const volumeId = await ensure(volume("oakum-volume-1"));
    const volumes = [{ name: "data", id: "oakum-volume-1" }];
    const first = machine({ volumes });
    const successor = machine({ volumes });
    const describeVolume = async () => (await aws.ec2.describeVolumes({ VolumeIds: [volumeId] })).Volumes[0];
    failOnce("after", "AttachVolume", HANG_UP);
    await open().start(first, signal);

    await assert.rejects(open().start(successor, signal), { reason: "Unreachable", message: /still attached to i-/ });
    await open().stop(first.machineUid, signal);
    await assert.rejects(open().start({ ...successor, zone: ZONE_B }, signal), { zonal: true });
    const { id } = await open().start(successor, signal);
    const { Size, Encrypted, VolumeType, Attachments } = await describeVolume();
    assert.deepEqual([Size, Encrypted, VolumeType], [2, true, "gp3"]);
    assert.deepEqual([Attachments[0].InstanceId, Attachments[0].Device], [id, "/dev/sdf"]);
  });

  test("a volume whose reply was lost is made once, and is deleted before it is listed", async () => {
    const made = await madeBy(async () => {
      loseAndHide("CreateVolume");
      await assert.rejects(ensure(volume("oakum-volume-1")), { reason: "Unreachable", zonal: false });
      await ensure(volume("oakum-volume-1"));
    });
    assert.deepEqual(made, ["CreateVolume"]);

    loseAndHide("CreateVolume");
    await assert.rejects(ensure(volume("oakum-volume-2")));
    assert.deepEqual((await open().resources.list("volume", signal)).sort(), ["oakum-volume-1", "oakum-volume-2"]);
    await open().resources.delete("volume", "oakum-volume-2", signal);
    assert.equal((await aws.inventory()).volumes, 1);
  });

  test("a balancer is internal, lets members reach themselves, and is not written to once it is right", async () => {
    assert.match(await ensure(balancer()), /^oakum-\w+-1\.us-east-1\.elb\./);
    const [{ LoadBalancerArn, Type, Scheme, AvailabilityZones }] = (await aws.elb.describeLoadBalancers({}))
      .LoadBalancers;
    assert.deepEqual([Type, Scheme, AvailabilityZones.length], ["network", "internal", 2]);
    const [{ Port, DefaultActions }] = (await aws.elb.describeListeners({ LoadBalancerArn })).Listeners;
    assert.equal(Port, 443);
    const { TargetGroupArn } = DefaultActions[0];
    const ofGroup = await aws.elb.describeTargetGroupAttributes({ TargetGroupArn });
    const ofBalancer = await aws.elb.describeLoadBalancerAttributes({ LoadBalancerArn });
    assert.equal(tagsOf({ Tags: ofGroup.Attributes })["preserve_client_ip.enabled"], "false");
    assert.equal(tagsOf({ Tags: ofBalancer.Attributes })["load_balancing.cross_zone.enabled"], "true");
    assert.deepEqual(await aws.members(), ["10.9.0.11:8443"]);
    assert.deepEqual(await rules(), [
      "10.9.0.0/16 > shop/web:443",
      "oakum machines > oakum machines:all",
      "oakum machines > shop/web:443",
      "shop/web > oakum machines:8443",
    ]);

    const earlier = proxy.calls.length;
    await ensure(balancer());
    assert.deepEqual(proxy.calls.slice(earlier).filter(isMutating), []);
  });

  test("a balancer is changed in place, and its old members are drained before their port is closed", async () => {
    const settings = (from, subnets) => ({ subnets, balancers: { "shop/web": { internetFacing: true, from } } });
    const address = await ensure(balancer(), settings([], [aws.subnets[0]]));
    assert.ok((await rules()).includes("0.0.0.0/0 > shop/web:443"));

    proxy.slowReads = 2;
    const closedWhileDraining = [];
    proxy.before = async ({ action }) => {
      if (action === "RevokeSecurityGroupIngress") closedWhileDraining.push(...proxy.drainingMembers);
    };
    const changed = { targetPort: 9443, members: ["10.9.1.12"], healthCheckPath: "/up", healthCheckTls: true };
    assert.equal(await ensure(balancer(changed), settings(["203.0.113.0/24"], aws.subnets)), address);

    assert.deepEqual([proxy.drainingMembers, closedWhileDraining], [[], []]);
    assert.deepEqual(await aws.members(), ["10.9.1.12:9443"]);
    const [{ HealthCheckProtocol, HealthCheckPath }] = (await aws.elb.describeTargetGroups({})).TargetGroups;
    assert.deepEqual([HealthCheckProtocol, HealthCheckPath], ["HTTPS", "/up"]);
    assert.equal((await aws.elb.describeLoadBalancers({})).LoadBalancers[0].AvailabilityZones.length, 2);
    assert.deepEqual(await rules(), [
      "203.0.113.0/24 > shop/web:443",
      "oakum machines > oakum machines:all",
      "oakum machines > shop/web:443",
      "shop/web > oakum machines:9443",
    ]);
    await assert.rejects(ensure(balancer(changed)), { reason: "UnsupportedChange" });
    const tooFewZones = { balancers: { "shop/web": { subnets: [aws.subnets[0]] } } };
    await assert.rejects(ensure(balancer(changed), tooFewZones), /could not reach machines in us-east-1b/);
  });

  test("a balancer is made once although the reply to each of its calls is lost", async () => {
    const lost = new Set();
    proxy.lagMs = 150;
    proxy.after = async (call) => {
      const request = JSON.stringify(call.params);
      if (!isMutating(call) || lost.has(request)) return;
      lost.add(request);
      throw HANG_UP;
    };
    const made = await madeBy(() => ensure(balancer()));
    assert.deepEqual(made, ["CreateSecurityGroup", "CreateSecurityGroup", "CreateTargetGroup", "CreateLoadBalancer"]);
    await open().resources.delete("balancer", balancer().id, signal);
    assert.deepEqual(await aws.inventory(), { ...NOTHING, securityGroups: 1 });
    assert.deepEqual(await rules(), ["oakum machines > oakum machines:all"]);
  });

  test("keeps the machines' group while an instance is kept, and forgets a launch after a day", async () => {
    await open().start(machine(), signal);
    await open().cleanUp(signal);
    assert.equal((await aws.inventory()).securityGroups, 1);

    const creations = creationsOf(owner);
    await creations.forgetOld(Date.now());
    assert.equal((await creations.readAll()).length, 2);
    await creations.forgetOld(Date.now() + DAY_MS + 1);
    assert.deepEqual(await creations.readAll(), []);
  });

  test("the example IAM policy allows exactly what the code calls", () => {
    const folder = packageFile("services/provisioner/providers/aws");
    const source = readdirSync(folder)
      .map((file) => readFileSync(`${folder}/${file}`, "utf8"))
      .join("\n");
    const called = [
      ...[...source.matchAll(/aws\.ec2(?:Once)?\s*\.(\w+)\(/g)].map(([, name]) => `ec2:${name}`),
      ...[...source.matchAll(/paginate(\w+)\(\{ client: aws\.ec2/g)].map(([, name]) => `ec2:${name}`),
      ...[...source.matchAll(/aws\.elb\s*\.(\w+)\(/g)].map(([, name]) => `elasticloadbalancing:${name}`),
    ];
    // AWS asks for these on behalf of other calls: to tag at creation, to pass a profile, and to make a balancer.
    const implied = [
      "ec2:CreateTags",
      "elasticloadbalancing:AddTags",
      "iam:PassRole",
      "iam:CreateServiceLinkedRole",
      "ec2:DescribeAccountAttributes",
      "ec2:DescribeInternetGateways",
    ];
    const normal = (actions) => [...new Set(actions.map((action) => action.toLowerCase()))].sort();
    const { Statement } = JSON.parse(readFileSync(packageFile("examples/aws-iam-policy.json"), "utf8"));
    assert.deepEqual(normal(Statement.flatMap(({ Action }) => Action)), normal([...called, ...implied]));

    // This shows that the search above has missed nothing that the other tests have seen on the wire.
    const sent = proxy.calls.map(({ action, isEc2 }) => `${isEc2 ? "ec2" : "elasticloadbalancing"}:${action}`);
    assert.deepEqual(normal([...called, ...sent]), normal(called));
  });
});
