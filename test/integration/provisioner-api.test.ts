// Makes every call of the provisioner's API that the manual lists. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before } from "node:test";
import { status } from "@grpc/grpc-js";
import { HostFacts, Life, Replica } from "../../libs/api/index.js";
import { joinTokenKind, kinds, referenceTo } from "../../libs/api/kinds.js";
import { packageFile, release } from "../../libs/base/package-files.js";
import { findEndpoint } from "../../libs/server/peers.js";
import { announceReplica } from "../../libs/store/replicas.js";
import { enrol } from "../../services/node-agent/agent/link/identity.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { messageReader } from "../support/calls.js";
import { eventually } from "../support/eventually.js";
import { resource } from "../support/manifests.js";
import { outcomeOf, startProvisionerApi } from "../support/provisioner-api.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const test = sequentialTests();
const DENIED = "PERMISSION_DENIED NOT_ALLOWED";
const MISSING = "NOT_FOUND NOT_FOUND";
const INVALID = "INVALID_ARGUMENT INVALID_REQUEST";
const refused = (reason) => `FAILED_PRECONDITION ${reason}`;

const machine = (name, spec = {}) => resource("Machine", name, { provider: "lab", ...spec });
const container = (name, host, spec = {}, type = "nspawn") =>
  resource("Machine", name, { container: { host, type, image: type === "lxd" ? "debian" : "/image" }, ...spec });

/** Resolves to the outcome of each item of a batch call: `ok`, or the error's code and reason. */
const outcomes = async (call) => (await call).results.map(outcomeOf);
const firstResult = async (call) => (await call).results[0];
const forMachines = (...machines) => ({ machines });

const statusItem = (machine, value, message, data) => ({ machine, status: { value, message, data } });
const instanceItem = (machine, id, more = {}) => ({ machine, nonce: "n", instance: { id }, ...more });

let provisioner;
let admin;
let service;
let agent;
const statusOf = async (name) => (await provisioner.machine(name)).status;

/** Starts a watch that ends with the test. Returns a function that resolves to its next message. */
function watch(t, call, request) {
  const stopping = new AbortController();
  t.after(() => stopping.abort());
  return messageReader(call(request, stopping.signal));
}

before(async () => {
  provisioner = await startProvisionerApi();
  const images = [
    { source: "second", os: "debian-12", priority: 2 },
    { source: "first", os: "debian-12", priority: 1 },
    { source: "arm", os: "debian-12", architecture: "arm64" },
  ];
  await provisioner.apply(
    resource("Provider", "lab", { type: "simulated", zones: ["a", "b"], images }),
    resource("Subnet", "lan", {
      cidr: "10.1.0.0/24",
      space: "lan",
      provider: "lab",
      zones: ["a"],
      containerRange: "10.1.0.1-10.1.0.4",
      gateway: "10.1.0.1",
      dns: ["10.1.0.1"],
    }),
    resource("Subnet", "store", { cidr: "10.2.0.0/24", space: "store" }),
    machine("host", { distributionGroup: "g" }),
    machine("other", { distributionGroup: "g" }),
    machine("third", { distributionGroup: "g" }),
    container("box", "host", { constraints: { spaces: ["lan"] } }),
    container("foreign", "other"),
  );
  admin = await provisioner.clientOf(provisioner.admin);
  service = await provisioner.clientOf({ type: "service", name: "topology" });
  agent = await provisioner.agentOf("host");
});
after(() => provisioner.stop());

test("every batch checks the caller's rights before a machine's existence, item by item", async () => {
  const names = ["host", "box", "other", "foreign", "absent", "Not a name"];
  const methodsTakingNames = [
    "getMachines",
    "markForRemoval",
    "removeMachines",
    "getInstances",
    "getProvisioningInfo",
    "getDistributionGroups",
    "releaseContainerAddresses",
  ];
  const methodsTakingItems = [
    "setAgentStatuses",
    "setInstanceStatuses",
    "setModificationStatuses",
    "setInstanceInfo",
    "setJoinSecrets",
    "setInstanceProfiles",
    "setSupportedContainers",
  ];
  // Each item is written as - if it is denied, as ? if it is missing, and as + otherwise.
  const symbols = { [DENIED]: "-", [MISSING]: "?" };
  const symbolsOf = (all) => all.map((outcome) => symbols[outcome] ?? "+").join("");
  for (const method of [...methodsTakingNames, ...methodsTakingItems]) {
    const request = { machines: names, items: names.map((machine) => ({ machine, names: ["none"] })) };
    const symbolsByCaller = await Promise.all(
      [agent, service, admin].map(async (caller) => symbolsOf(await outcomes(caller[method](request)))),
    );
    assert.deepEqual(symbolsByCaller, ["++----", "+-+-?-", "++++?-"], method);
    assert.deepEqual(await outcomes(agent[method]({})), [], method);
  }
  assert.deepEqual(await outcomes(agent.ensureDead(forMachines("other", "foreign", "absent"))), [
    DENIED,
    DENIED,
    DENIED,
  ]);
  await assert.rejects(agent.getMachines({ project: "elsewhere" }), { code: status.PERMISSION_DENIED });
  await assert.rejects(admin.getMachines(forMachines(...Array(1_001).fill("host"))), { code: status.INVALID_ARGUMENT });
});

test("an unknown user and a revoked agent are refused, and only a service can act on behalf of another caller", async () => {
  const stranger = await provisioner.clientOf({ type: "user", name: "stranger", uid: "1" }, provisioner.admin);
  const revokedAgent = await provisioner.clientOf(
    { type: "agent", project: "default", name: "host", uid: "old" },
    provisioner.admin,
  );
  for (const method of ["getMachines", "getInstallation", "getContainerConfig", "requestRemoval"]) {
    await assert.rejects(stranger[method](forMachines("host")), { code: status.UNAUTHENTICATED }, method);
    await assert.rejects(revokedAgent[method](forMachines("host")), { code: status.PERMISSION_DENIED }, method);
  }
  for (const method of ["requestRemoval", "retryMachines", "listPools", "createMachines"]) {
    await assert.rejects(agent[method](forMachines("host")), { code: status.PERMISSION_DENIED }, method);
  }
});

test("the agent's status takes only known values, and follows a failure of the instance's status", async () => {
  const { agent: agentStatus, instance, modification } = await statusOf("third");
  assert.deepEqual([agentStatus.value, instance.value, modification.value], ["pending", "pending", "idle"]);
  const items = ["started", "stopped", "error", "down", "odd", "pending"].map((value) => statusItem("third", value));
  assert.deepEqual(await outcomes(service.setAgentStatuses({ items })), ["ok", "ok", INVALID, INVALID, INVALID, "ok"]);

  await service.setModificationStatuses({ items: [statusItem("third", "anything", "at all")] });
  await service.setInstanceStatuses({ items: [statusItem("third", "warming up")] });
  assert.equal((await statusOf("third")).agent.value, "pending");

  const { revision } = (await provisioner.machine("third")).metadata;
  const failed = await firstResult(
    service.setInstanceStatuses({ items: [statusItem("third", "provisioning error", "no luck", { code: 7 })] }),
  );
  assert.equal(failed.machine.metadata.revision, revision + 1, "both statuses change in one transaction");

  const { value, message, data } = failed.machine.status.agent;
  assert.deepEqual(
    [value, message, data, failed.machine.status.modification.value],
    ["error", "no luck", { code: 7 }, "anything"],
  );
  assert.deepEqual(
    await outcomes(
      agent.setInstanceStatuses({
        items: [statusItem("host", "released"), statusItem("box", "x", "", { big: "x".repeat(20_000) })],
      }),
    ),
    [DENIED, INVALID],
  );
});

test("a retry marks a failed machine as transient, or is refused with a reason", async () => {
  const transientlyFailed = async (caller) =>
    (await caller.listTransientErrors()).results.map(({ machine }) => machine.metadata.name);
  await agent.setInstanceStatuses({ items: [statusItem("box", "error", "no luck", { transient: "true" })] });
  assert.deepEqual(await transientlyFailed(admin), []);
  assert.deepEqual(await outcomes(admin.retryMachines(forMachines("third", "box", "other"))), [
    "ok",
    "ok",
    refused("NOT_FAILED"),
  ]);
  assert.deepEqual(
    [await transientlyFailed(admin), await transientlyFailed(service), await transientlyFailed(agent)],
    [["box", "third"], ["third"], ["box"]],
  );
  await agent.setInstanceStatuses({ items: [statusItem("box", "pending")] });
});

test("provisioning info has all that a start needs, or names what is missing", async () => {
  const volumes = { data: { size: "1GiB" }, old: { existing: "vol-1" } };
  const instanceProfiles = { nest: { config: { "security.nesting": "true" } }, empty: {} };
  await provisioner.apply(
    resource("Project", "default", {
      instances: { tags: { team: "web" }, cloudInit: "runcmd: [date]\ntimezone: UTC" },
    }),
    machine("rich", {
      os: "debian-12",
      constraints: { cores: 4 },
      bindings: { public: "lan" },
      volumes,
      instanceProfiles,
    }),
    machine("lost", { constraints: { spaces: ["nowhere"] } }),
    machine("bare", { constraints: { spaces: ["store"] } }),
    machine("plan9", { os: "plan9" }),
  );
  const { results } = await service.getProvisioningInfo(forMachines("rich", "lost", "bare", "plan9", "other"));
  assert.deepEqual(results.map(outcomeOf), [
    "ok",
    refused("UNKNOWN_SPACE"),
    refused("NO_SUBNET"),
    refused("NO_IMAGE"),
    "ok",
  ]);

  const { spec } = results[0];
  assert.deepEqual(
    [spec.constraints.cores, spec.jobs, spec.bindings, spec.images.map(({ source }) => source)],
    [4, ["host"], { public: "lan" }, ["first", "second"]],
  );
  assert.deepEqual(spec.tags, {
    team: "web",
    "oakum/installation": provisioner.installation.id,
    "oakum/project": "default",
    "oakum/machine": "rich",
  });
  assert.deepEqual(
    [spec.subnets.map(({ cidr, zones }) => [cidr, zones]), spec.profiles.length, results[4].spec.subnets],
    [[["10.1.0.0/24", ["a"]]], 1, []],
  );
  assert.match(spec.volumes.map(({ id }) => id).join(), /^oakum-volume-[0-9a-f]{32},vol-1$/);

  const { runcmd, timezone, hostname } = JSON.parse(spec.boot.userData.replace("#cloud-config\n", ""));
  assert.deepEqual([runcmd, timezone, hostname], [["date", ["sh", "-c", spec.boot.script]], "UTC", "rich"]);
  assert.deepEqual(
    (await firstResult(service.getProvisioningInfo(forMachines("rich")))).spec.boot,
    spec.boot,
    "a repeated start has the same identity",
  );
  await assert.rejects(
    provisioner.apply(machine("torn", { constraints: { excludedSpaces: ["lan"] }, bindings: { public: "lan" } })),
    /exclude the space lan/,
  );
});

test("instance info is set once, wholly or not at all, and no two machines share an instance id", async () => {
  assert.deepEqual(await outcomes(agent.getInstances(forMachines("host"))), [refused("NOT_PROVISIONED")]);
  assert.deepEqual(await outcomes(agent.setInstanceProfiles({ items: [{ machine: "host" }] })), [
    refused("NOT_PROVISIONED"),
  ]);
  for (const method of ["planContainerBridges", "prepareContainerInterfaces", "getContainerProfiles"]) {
    await assert.rejects(agent[method](forMachines("box")), { reason: "NOT_PROVISIONED" });
  }

  const fullItem = instanceItem("rich", "i-rich", {
    volumes: { data: "v-data", old: "vol-1" },
    attached: ["old"],
    profiles: ["p", "q"],
  });
  const items = [
    instanceItem("host", ""),
    instanceItem("host", "i-host", { nonce: "" }),
    instanceItem("host", "i-host", { interfaces: [{ name: "eth0" }], volumes: { stray: "v" } }),
    instanceItem("host", "i-host", { instance: { id: "i-host", zone: "b", hardware: { cores: 2 } } }),
    instanceItem("other", "i-host"),
    fullItem,
    fullItem,
    { ...fullItem, interfaces: [{ name: "eth0" }] },
  ];
  assert.deepEqual(await outcomes(service.setInstanceInfo({ items })), [
    INVALID,
    INVALID,
    INVALID,
    "ok",
    "ALREADY_EXISTS INSTANCE_TAKEN",
    "ok",
    "ok",
    "ALREADY_EXISTS INSTANCE_SET",
  ]);

  const rich = await statusOf("rich");
  assert.deepEqual(
    [rich.volumes.data.state, rich.volumes.old.state, rich.interfaces, (await statusOf("host")).interfaces],
    ["attaching", "attached", [], []],
  );

  const { results } = await service.getInstances(forMachines("host", "rich"));
  assert.deepEqual(
    results.map(({ instance }) => [instance.id, instance.zone]),
    [
      ["i-host", "b"],
      ["i-rich", ""],
    ],
  );
  assert.deepEqual(await outcomes(service.setAgentStatuses({ items: [statusItem("host", "pending")] })), [INVALID]);

  const { spec } = await firstResult(service.getProvisioningInfo(forMachines("rich")));
  assert.deepEqual([spec.boot, spec.volumes.map(({ id }) => id)], [undefined, ["v-data"]]);
  for (const names of [["p"], []]) {
    await service.setInstanceProfiles({ items: [{ machine: "rich", names }] });
    assert.deepEqual((await statusOf("rich")).instanceProfiles, names);
  }
});

test("a join secret is stored as a hash, and is valid only for the recorded instance", async () => {
  const setJoinSecret = async (machine, secret) =>
    firstResult(service.setJoinSecrets({ items: [{ machine, secret }] }));
  const { publicAddress: publicHub } = await findEndpoint(provisioner.store, "node-agent");
  const join = ({ joinToken }) =>
    enrol(
      { folder: new StateFolder(scratch()), joinToken, publicHub, facts: HostFacts.create() },
      AbortSignal.timeout(20_000),
    );
  assert.equal(outcomeOf(await setJoinSecret("lost", "x".repeat(23))), INVALID);

  const replaced = await setJoinSecret("lost", "a".repeat(24));
  const early = await setJoinSecret("lost", "b".repeat(24));
  assert.doesNotMatch(JSON.stringify(await provisioner.store.all(joinTokenKind, "default")), /b{24}/);
  await assert.rejects(join(replaced), { reason: "TOKEN_UNKNOWN" });

  await service.setInstanceInfo({ items: [instanceItem("lost", "i-lost", { nonce: "another" })] });
  await assert.rejects(join(early), { reason: "TOKEN_REPLACED" });
  assert.equal((await join(await setJoinSecret("lost", "c".repeat(24)))).host, "lost");
});

test("a distribution group lists a machine's peers, and a pool lists a provider's machines by state", async () => {
  const { results } = await admin.getDistributionGroups(forMachines("host", "third", "rich"));
  assert.deepEqual(
    results.map(({ machines, instanceIds }) => [machines, instanceIds]),
    [
      [["other", "third"], ["i-host"]],
      [["host", "other"], ["i-host"]],
      [[], []],
    ],
  );
  const [pool] = (await service.listPools({ provider: "lab" })).pools;
  assert.deepEqual([pool.unreachable, pool.active, pool.inactive.includes("rich")], [["host", "lost"], [], true]);
  await assert.rejects(service.listPools({ provider: "lap" }), /did you mean "lab"/);
});

test("a host declares which containers it supports, and gets their configuration and profiles", async () => {
  await provisioner.apply(
    container("lx", "host", { instanceProfiles: { a: { config: { k: "v" } }, none: {} } }, "lxd"),
  );
  assert.equal((await firstResult(agent.getMachines(forMachines("host")))).machine.status.containerSupport, undefined);

  const setSupportedContainers = (names) =>
    firstResult(agent.setSupportedContainers({ items: [{ machine: "host", names }] }));
  assert.equal(outcomeOf(await setSupportedContainers(["none"])), INVALID);
  await agent.setInstanceStatuses({ items: [statusItem("box", "provisioning")] });
  assert.deepEqual((await setSupportedContainers([])).machine.status.containerSupport, { types: [] });

  const lx = await statusOf("lx");
  const box = await statusOf("box");
  assert.deepEqual([lx.agent.value, lx.agent.data, box.instance.value], ["error", { type: "lxd" }, "provisioning"]);

  const { revision } = (await setSupportedContainers(["nspawn", "lxd"])).machine.metadata;
  assert.equal((await setSupportedContainers(["lxd", "nspawn"])).machine.metadata.revision, revision);

  const { results } = await agent.getContainerProfiles(forMachines("lx", "box", "host", "foreign"));
  assert.deepEqual(results.map(outcomeOf), ["ok", "ok", refused("NOT_A_CONTAINER"), DENIED]);
  assert.deepEqual(
    results.slice(0, 2).map(({ profiles }) => profiles.map(({ name }) => name)),
    [["a"], []],
  );

  await provisioner.apply(
    resource("Project", "default", {
      proxy: { url: "http://proxy:3128" },
      instances: { imageServer: "https://images.example" },
    }),
  );
  const { settings, proxy } = await agent.getContainerConfig();
  assert.deepEqual(
    [settings.containerNetworking, settings.bondDelay.seconds, proxy],
    ["bridge", 17, "http://proxy:3128"],
  );

  const keysFor = async (type) =>
    Object.keys((await agent.getContainerManagerConfig({ type })).settings)
      .sort()
      .join();
  assert.deepEqual(
    [await keysFor("lxd"), await keysFor("odd")],
    ["image-server,networking,owner,project-uid", "networking,owner,project-uid"],
  );
});

test("a project's cloud-init goes only to a host that is starting an LXD container", async () => {
  const instances = { cloudInitSecret: { name: "boot", key: "config" } };
  await provisioner.apply(
    resource("Secret", "boot", { data: { config: "password: hunter2" } }),
    resource("Project", "default", { instances }),
  );
  const agentWithoutLxd = await provisioner.agentOf("plan9");
  assert.equal((await agent.getContainerConfig()).settings.cloudInit, "password: hunter2");

  const seenBy = async (caller) =>
    JSON.stringify([
      await caller.getContainerConfig(),
      await caller.getProjectSettings(),
      await caller.getContainerManagerConfig({ type: "lxd" }),
    ]);
  for (const caller of [agentWithoutLxd, await provisioner.clientOf(provisioner.admin)]) {
    assert.doesNotMatch(await seenBy(caller), /hunter2/);
  }

  // The machine `other` has no instance yet, so its first boot is part of the answer.
  const { spec } = await firstResult(
    (await provisioner.clientOf(provisioner.admin)).getProvisioningInfo(forMachines("other")),
  );
  assert.doesNotMatch(spec.boot.userData, /hunter2/);

  const inline = { cloudInit: "password: hunter2", imageServer: "https://ann:hunter2@images.example" };
  await provisioner.apply(resource("Project", "default", { instances: inline }));
  assert.doesNotMatch(await seenBy(agentWithoutLxd), /hunter2/);
  await provisioner.apply(resource("Project", "default", {}));
});

test("containers get bridges and addresses from their host's network, or the reason why they cannot", async () => {
  const device = (name, type, addresses, parent) => ({
    name,
    type,
    addresses,
    parent,
    mac: "02:00:00:00:00:01",
    mtu: 1400,
  });
  const reportNetwork = (...interfaces) => agent.setHostNetwork({ machine: "host", interfaces });
  await provisioner.apply(
    container("box2", "host", { constraints: { spaces: ["lan"] } }),
    container("box3", "host", { constraints: { spaces: ["lan"] } }),
    container("wide", "host", { constraints: { spaces: ["lan", "store"] } }),
    container("typo", "host", { constraints: { spaces: ["lna"] } }),
  );
  await reportNetwork(device("bond0", "bond", ["10.1.0.2/24"]));
  const { results } = await agent.planContainerBridges(forMachines("box", "wide", "typo", "host", "foreign"));
  assert.deepEqual(results.map(outcomeOf), [
    "ok",
    refused("NO_DEVICE"),
    refused("UNKNOWN_SPACE"),
    refused("NOT_A_CONTAINER"),
    DENIED,
  ]);
  assert.deepEqual(
    [results[0].bridges, results[0].delay.seconds],
    [[{ device: "bond0", name: "br-bond0", mac: "02:00:00:00:00:01" }], 17],
  );
  assert.deepEqual(await outcomes(agent.prepareContainerInterfaces(forMachines("box"))), [refused("NO_BRIDGE")]);

  const stored = await reportNetwork(
    device("bond0", "bond", [], "br-bond0"),
    device("br-bond0", "bridge", ["10.1.0.2/24"]),
    device("eth9", "ethernet", ["10.2.0.9/24"]),
  );
  assert.deepEqual(
    stored.status.interfaces.map(({ name }) => name),
    ["br-bond0", "eth9", "bond0"],
  );
  assert.equal((await reportNetwork()).metadata.revision, stored.metadata.revision);
  assert.deepEqual(
    (await agent.setHostNetwork({ machine: "box", interfaces: [device("eth0", "ethernet", [])] })).status.interfaces,
    [],
  );
  await assert.rejects(agent.setHostNetwork({ machine: "other" }), { code: status.PERMISSION_DENIED });
  await assert.rejects(reportNetwork(device("a b; reboot", "ethernet", [])), { code: status.INVALID_ARGUMENT });
  assert.deepEqual(await outcomes(agent.planContainerBridges(forMachines("lx"))), [refused("SPACE_UNCLEAR")]);

  const prepared = (await agent.prepareContainerInterfaces(forMachines("box", "box", "wide", "box2", "box3"))).results;
  assert.deepEqual(prepared.map(outcomeOf), ["ok", "ok", refused("NO_BRIDGE"), "ok", "RESOURCE_EXHAUSTED SUBNET_FULL"]);
  const { name, parent, addresses, gateway, dns, mtu, method } = prepared[0].interfaces[0];
  assert.deepEqual(
    [name, parent, addresses, gateway, dns, mtu, method],
    ["eth0", "br-bond0", ["10.1.0.3/24"], "10.1.0.1", ["10.1.0.1"], 1400, "static"],
  );
  assert.deepEqual(prepared[1], prepared[0]);
  assert.deepEqual(await outcomes(agent.releaseContainerAddresses(forMachines("box2", "box2", "host"))), [
    "ok",
    "ok",
    refused("NOT_A_CONTAINER"),
  ]);
  assert.deepEqual((await firstResult(agent.prepareContainerInterfaces(forMachines("box3")))).interfaces[0].addresses, [
    "10.1.0.4/24",
  ]);
});

test("a machine's life only moves forward, each obstacle is named, and watchers report only changes of life", async (t) => {
  const provider = await provisioner.store.get(kinds.provider, "default", "lab");
  await service.createMachines({
    machines: [
      { metadata: { name: "member", owner: referenceTo(kinds.provider, provider) }, spec: { provider: "lab" } },
    ],
  });
  const nextLives = watch(t, service.watchMachineLives);
  const nextContainers = watch(t, agent.watchAllContainers, { machine: "host" });
  const nextLxdContainers = watch(t, agent.watchContainers, { machine: "host", type: "lxd" });
  assert.deepEqual((await nextLives()).machines, ["bare", "host", "lost", "member", "other", "plan9", "rich", "third"]);
  assert.deepEqual(
    [(await nextContainers()).machines, (await nextLxdContainers()).machines],
    [["box", "box2", "box3", "lx", "typo", "wide"], ["lx"]],
  );
  assert.deepEqual((await watch(t, agent.watchContainers, { machine: "host", type: "kvm" })()).machines, []);
  for (const type of ["", "none"]) {
    await assert.rejects(watch(t, agent.watchContainers, { machine: "host", type })(), {
      code: status.INVALID_ARGUMENT,
    });
  }

  for (const [call, request] of [
    [agent.watchAllContainers, { machine: "other" }],
    [agent.watchMachineLives],
    [agent.watchRetryTicks],
  ]) {
    await assert.rejects(watch(t, call, request)(), { code: status.PERMISSION_DENIED });
  }

  assert.deepEqual(
    await outcomes(service.ensureDead(forMachines("host", "member", "rich"))),
    ["HAS_CONTAINERS", "STILL_MEMBER", "HAS_VOLUMES"].map(refused),
  );
  assert.deepEqual(await outcomes(admin.requestRemoval(forMachines("host"))), [refused("HAS_CONTAINERS")]);
  for (const method of ["markForRemoval", "removeMachines"]) {
    assert.deepEqual(await outcomes(agent[method](forMachines("box"))), [refused("NOT_DEAD")]);
  }

  await agent.setAgentStatuses({ items: [statusItem("lx", "started")] });
  assert.deepEqual(await outcomes(agent.ensureDead(forMachines("box", "box"))), ["ok", "ok"]);
  assert.deepEqual((await nextContainers()).machines, ["box"]);
  assert.deepEqual(await outcomes(agent.markForRemoval(forMachines("box", "box"))), ["ok", "ok"]);

  for (const [method, item] of [
    ["setJoinSecrets", { secret: "s".repeat(24) }],
    ["setSupportedContainers", { names: ["lxd"] }],
    ["setInstanceInfo", instanceItem("box", "i")],
  ]) {
    assert.deepEqual(
      await outcomes(agent[method]({ items: [{ machine: "box", ...item }] })),
      [refused("NOT_ALIVE")],
      method,
    );
  }
  assert.deepEqual(await outcomes(admin.removeMachines(forMachines("box", "box"))), ["ok", MISSING]);
  assert.deepEqual((await provisioner.store.get(kinds.subnet, "default", "lan")).status.allocations, {
    "10.1.0.4": "box3",
  });

  await agent.ensureDead(forMachines("lx"));
  assert.deepEqual([(await nextContainers()).machines, (await nextLxdContainers()).machines], [["lx"], ["lx"]]);

  const kept = await admin.requestRemoval({ machines: ["lost", "bare"], keepInstances: true });
  assert.deepEqual(
    kept.results.map(({ machine: { status } }) => [status.life, status.removal.keepInstance]),
    [
      [Life.DYING, true],
      [Life.DYING, false],
    ],
  );
  assert.deepEqual(
    await outcomes(service.setInstanceInfo({ items: [instanceItem("bare", "i-late")] })),
    ["ok"],
    "a dying machine still takes its instance",
  );

  await provisioner.apply(machine("brief"));
  await service.ensureDead(forMachines("brief"));
  await service.removeMachines(forMachines("brief"));
  const reported = new Set();
  while (!reported.has("brief")) {
    for (const name of (await nextLives()).machines) reported.add(name);
  }
  for (const name of reported) assert.match(name, /^(lost|bare|brief)$/);
});

test("every agent can read settings, addresses and builds, and is signalled when they change", async (t) => {
  const nextSettings = watch(t, agent.watchProjectSettings);
  const nextAddresses = watch(t, agent.watchApiAddresses);
  for (const next of [nextSettings, nextAddresses, watch(t, service.watchRetryTicks)])
    assert.deepEqual(await next(), {});
  await assert.rejects(agent.getAgentVersion(), { reason: "NOT_SET" });

  await provisioner.apply(resource("Project", "default", { agentVersion: "9.9.9" }));
  assert.deepEqual([await nextSettings(), await agent.getAgentVersion()], [{}, { version: "9.9.9" }]);
  assert.equal(
    (await agent.getProjectSettings()).uid,
    (await provisioner.store.get(kinds.project, "", "default")).metadata.uid,
  );
  assert.deepEqual(await agent.getInstallation(), {
    id: provisioner.installation.id,
    caCertificate: provisioner.installation.authority.certificate,
    release: release(),
  });

  const { addresses: hubAddresses, servers } = await agent.getApiAddresses();
  assert.deepEqual(hubAddresses, [provisioner.hub]);
  const { builds } = await eventually(() =>
    agent.findAgentBuilds({ version: release(), osFamily: "debian", architecture: "arm64" }),
  );
  const [build] = builds;
  assert.deepEqual(
    [build.url, build.size],
    [
      `https://${servers[0].publicAddress}/agent/builds/${release()}.cjs`,
      readFileSync(packageFile("dist/oakum-agent.cjs")).length,
    ],
  );
  for (const request of [{ version: "9.9.9" }, { architecture: "vax" }]) {
    await assert.rejects(agent.findAgentBuilds(request), { code: status.NOT_FOUND });
  }

  await announceReplica(
    provisioner.store.sql,
    "second",
    Replica.fromPartial({ service: "node-agent", address: "127.0.0.1:1" }),
    0,
  );
  assert.deepEqual(await nextAddresses(), {});
});

test("every call in the manual's table has been made", () => {
  const page = readFileSync(packageFile("docs/reference/machine-api.md"), "utf8");
  const [, fromTableOn] = page.split("| Juju");
  const [table] = fromTableOn.split("\n\n");
  const rpcs = [...table.matchAll(/^\| `[^|]+\| `(\w+)`/gm)].map(([, rpc]) => rpc);
  assert.deepEqual([rpcs.length, rpcs.filter((rpc) => !provisioner.calledMethods.has(rpc))], [49, []]);
});
