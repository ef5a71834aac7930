// Who may do what: the roles of users, and the rights of services and agents.
import assert from "node:assert/strict";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import { readConfig } from "../../cli/sdk/config.js";
import { readDescriptors } from "../../libs/api/descriptors.js";
import * as api from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Connection } from "../../libs/rpc/client.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { Store } from "../../libs/store/store.js";
import { messageReader, outcomeOfCall } from "../support/calls.js";
import { keyringOf } from "../support/data-folder.js";
import { eventually } from "../support/eventually.js";
import { documents, inProject, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";

const oakum = new Oakum();
const messages = { ...api };

const users = {};
let postgres;
let store;

const APPLY = ["apply", "-f", "-"];

/** Returns a project with a simulated provider and the machine `m`. */
function projectFiles(project, description = "") {
  return documents(
    resource("Project", project, { description }),
    inProject(project, resource("Provider", "lab", { type: "simulated" })),
    inProject(project, resource("Machine", "m", { provider: "lab" })),
  );
}

async function assertRefused(user, args, pattern, input) {
  const { code, stderr } = await user.run(args, input);
  assert.notEqual(code, 0, args.join(" "));
  assert.match(stderr, pattern);
}

before(async () => {
  postgres = await startPostgres();
  const url = await postgres.newDatabase();
  await oakum.up(["--database-url", url]);
  store = await Store.open(url);
  await oakum.converge(documents(projectFiles("shop"), projectFiles("other")));
  users.viewer = await oakum.createUser("viewer", "--role", "shop=viewer");
  users.operator = await oakum.createUser("operator", "--role", "shop=Operator");
  users.owner = await oakum.createUser("owner", "--role", "shop=admin");
  users.outsider = await oakum.createUser("outsider", "--role", "other=admin");
});
after(async () => {
  await oakum.server?.stop();
  await store?.close();
  await postgres.stop();
});

const KINDS_IN_A_PROJECT =
  `Secret Provider Subnet Volume Machine ClusterInfrastructure HostProfile Host ClusterMembership
  DisruptionBudget Operation Cluster ClusterClass ClusterClassRevision ControlPlane MachineDeployment MachinePool
  MachineSet Hook GitSource Rollout`.split(/\s+/);

function readMethodsOf(kind) {
  const plural = kind.endsWith("s") ? `${kind}es` : `${kind}s`;
  return `Get${kind} List${plural} Watch${plural}`;
}

/**
 * Who may make each call about the project `shop`, as rows of callers and methods. `owner` is the project's admin,
 * `outsider` is the admin of another project, and `root` is the installation's admin.
 */
const RULES = [
  [
    "viewer operator owner outsider root service agent foreignAgent",
    "GetInstallation GetApiAddresses WatchApiAddresses FindAgentBuilds",
  ],
  ["viewer operator owner outsider root service", "ListProjects WatchProjects"],
  ["viewer operator owner outsider root", "DescribeInstallation ListIdentities RenewIdentity"],
  [
    "viewer operator owner root service agent",
    `GetMachines GetInstances GetDistributionGroups ListTransientErrors WatchContainers WatchAllContainers
    GetProjectSettings WatchProjectSettings GetAgentVersion`,
  ],
  [
    "viewer operator owner root service",
    `GetResource ListResources WatchResources Why ListEvents ListEtcdBackups GetProject ListPools WatchMachineLives WatchRetryTicks
    ${KINDS_IN_A_PROJECT.map(readMethodsOf).join(" ")}`,
  ],
  [
    "operator owner root",
    `Apply Plan Delete IssueKubeconfig ForceDrain DraftAdoption CreateJoinToken RevokeJoinToken LabelHost HoldHost
    UnholdHost GetEffectiveProfile ReadLogs RequestRemoval RetryMachines SteerRollout SyncGitSource PlanGitSource ReadGitSecrets EditGitSecrets`,
  ],
  [
    "owner root service agent",
    `EnsureDead MarkForRemoval RemoveMachines SetAgentStatuses SetInstanceStatuses SetModificationStatuses SetInstanceInfo
    SetInstanceProfiles SetJoinSecrets GetProvisioningInfo SetSupportedContainers GetContainerConfig GetContainerManagerConfig
    GetContainerProfiles PlanContainerBridges PrepareContainerInterfaces SetHostNetwork ReleaseContainerAddresses`,
  ],
  ["operator owner root", "BackUpCluster"],
  [
    "owner root",
    "ReleaseCluster ReadEtcdBackup ReadEtcdBackupKeys DeleteEtcdBackups RestoreCluster AbandonRestore CreateIdentity RevokeIdentity",
  ],
  ["root", "Backup ConfirmIdentity RotateMasterKey FinishCaRotation StartCaRotation ResumeAfterRestore"],
  [
    "service",
    "CreateMachines UpdateMachines DestroyMachines EnsureInfrastructure PlanMachines PlanResources PlanHosts MergeProfiles EditOperations SurveyAgents",
  ],
  ["agent foreignAgent", "Attach Confirm RenewCertificate SendSnapshot FetchSnapshot"],
  // Only the public listener has it.
  ["", "Enrol"],
];

/** Resolves to a connection for each caller of `RULES`. */
async function connectCallers(t) {
  const { authority } = await openInstallation(store, keyringOf(oakum));
  const credentialsOf = async (user) => (await readConfig(user.config)).credentials;
  async function agentIn(project) {
    const { metadata } = await eventually(async () => (await store.get(kinds.host, project, "m")) ?? assert.fail());
    return authority.issue({ type: "agent", ...metadata });
  }

  // The weakest come first, so that no caller finds something changed by one who was allowed to change it.
  const credentials = {
    foreignAgent: await agentIn("other"),
    agent: await agentIn("shop"),
    service: authority.issue({ type: "service", name: "topology" }),
    outsider: await credentialsOf(users.outsider),
    viewer: await credentialsOf(users.viewer),
    operator: await credentialsOf(users.operator),
    owner: await credentialsOf(users.owner),
    root: await credentialsOf(oakum),
  };
  return Object.keys(credentials).map((caller) => {
    const connection = new Connection(oakum.server.address, credentials[caller]);
    t.after(() => connection.close());
    return { caller, connection };
  });
}

/** Returns the methods that oakum serves, as opposed to those that it calls on hook servers and providers. */
function servedMethods() {
  const files = readDescriptors().file.filter((file) => /^oakum\.(?!hooks|provider\.)/.test(file.package));
  const services = files.flatMap((file) => file.service);
  return services.flatMap((service) =>
    service.method.map(({ name, inputType }) => ({
      name,
      localName: name[0].toLowerCase() + name.slice(1),
      service: messages[`${service.name}Service`],
      requestType: messages[inputType.split(".").at(-1)],
    })),
  );
}

const IN_SHOP = { project: "shop", name: "none" };
/** The fields of all requests together, so that each request is about the project `shop`. */
const REQUEST_FIELDS = {
  ...IN_SHOP,
  get: IN_SHOP,
  list: IN_SHOP,
  watch: IN_SHOP,
  kind: "Cluster",
  kinds: ["Cluster"],
  machine: "m",
  type: "lxd",
  resource: { ...IN_SHOP, kind: "Cluster" },
  resources: [{ kind: { $case: "cluster", value: { metadata: IN_SHOP } } }],
  roles: { shop: api.Role.VIEWER },
  message: { $case: "hello", value: {} },
};
const REQUEST_OVERRIDES = {
  GetProject: { name: "shop" },
  ConfirmIdentity: { name: "root" },
  RevokeIdentity: { name: "victim" },
  SetHostNetwork: { interfaces: [] },
};
/** A call that fails with one of these says nothing about the caller's rights. */
const INCONCLUSIVE_CODES = [status.INTERNAL, status.UNAVAILABLE, status.UNAUTHENTICATED];

async function admittedCallers({ name, localName, service, requestType }, callers) {
  const request = requestType.fromPartial({ ...REQUEST_FIELDS, ...REQUEST_OVERRIDES[name] });
  const admitted = [];
  for (const { caller, connection } of callers) {
    const { code, reason } = await outcomeOfCall(connection, service, localName, request);
    assert.ok(!INCONCLUSIVE_CODES.includes(code), `${caller}, ${name}: ${status[code]}`);
    if (reason !== "NOT_ALLOWED" && code !== status.UNIMPLEMENTED) admitted.push(caller);
  }
  return admitted;
}

test("every RPC admits exactly the callers that it should, among users, services and agents", async (t) => {
  await oakum.createUser("victim", "--role", "shop=viewer");
  const callers = await connectCallers(t);
  const rules = new Map(RULES.flatMap(([allowed, names]) => names.split(/\s+/).map((name) => [name, allowed])));
  const methods = servedMethods();
  assert.deepEqual(methods.map(({ name }) => name).sort(), [...rules.keys()].sort(), "each RPC has a rule");

  for (const method of methods) {
    const allowed = rules.get(method.name).split(" ").filter(Boolean);
    const admitted = await admittedCallers(method, callers);
    assert.deepEqual(admitted.sort(), allowed.sort(), method.name);
  }
});

test("a resource that makes the server call out needs the installation's admin, and a refused apply stores nothing", async () => {
  const { operator, owner } = users;
  const shopProfile = inProject("shop", profile({}));
  const cases = [
    [
      owner,
      projectFiles("shop").replace('"simulated"', '"simulated","zones":["a"]'),
      /changing Provider lab needs an admin of the installation/,
    ],
    [
      owner,
      inProject("shop", resource("Hook", "h", { address: "127.0.0.1:1", hooks: ["BeforeClusterCreate"] })),
      /creating Hook h needs an admin of the/,
    ],
    [owner, resource("Project", "new", {}), /needs the role operator in the project "new"/],
    [operator, projectFiles("shop", "mine"), /changing Project shop needs the role admin/],
    [operator, inProject("other", profile({})), /role operator in the project "other", which operator lacks/],
  ];
  for (const [user, manifest, pattern] of cases) {
    await assertRefused(user, APPLY, pattern, documents(shopProfile, manifest));
  }
  await assertRefused(owner, ["delete", "project", "shop", "--yes"], /needs an admin of the installation/);
  await assertRefused(
    owner,
    ["delete", "provider", "lab", "-p", "shop", "--yes"],
    /needs an admin of the installation/,
  );
  assert.deepEqual(await oakum.names("hostprofiles", "-p", "shop"), []);

  await operator.applyManifest(documents(projectFiles("shop"), shopProfile));
  await owner.applyManifest(projectFiles("shop", "ours"));
});

test("a user sees only its own projects, and none of the installation's events", async () => {
  assert.deepEqual(await users.viewer.names("projects"), ["shop"]);
  await assertRefused(users.viewer, ["get", "project", "other"], /needs the role viewer/);
  await users.viewer.withApi(async (system) => {
    const request = api.WatchResourcesRequest.fromPartial({
      kinds: ["Project", "Machine"],
      watch: { project: "shop" },
    });
    const seen = [];
    for await (const { changed } of system.watchResources(request, AbortSignal.timeout(30_000))) {
      const projects = changed.filter(({ kind }) => kind.$case === "project").map(({ kind }) => kind.value);
      seen.push(...projects.map(({ metadata }) => metadata.name));
      if (projects.some(({ spec }) => spec.description === "last")) break;
      if (projects.length === 0) continue;
      // The other project is edited first, so its change would arrive before the one that ends the loop.
      for (const name of ["other", "shop"]) await oakum.applyManifest(projectFiles(name, "last"));
    }
    assert.deepEqual(seen, ["shop", "shop"]);
  });

  const seesIdentityEvents = async (user) =>
    (await user.events("-p", "shop")).some(({ subject }) => subject.kind === "Identity");
  assert.equal(await seesIdentityEvents(users.owner), false);
  assert.equal(await seesIdentityEvents(oakum), true);
});

test("every write of a user is an event with that user's name", async () => {
  await eventually(() => oakum.get("host", "m", "-p", "shop"));
  await users.owner.withApi(async (system, connection) => {
    const host = { project: "shop", name: "m" };
    const provisioner = connection.stub(api.ProvisionerServiceService);
    const metadata = { project: "shop", name: "audited" };
    const eventsOfOwner = () => store.sql`select reason from oakum.events where actor = 'owner' order by id`;
    const earlierCount = (await eventsOfOwner()).length;

    await system.apply(
      api.ApplyRequest.fromPartial({ resources: [{ kind: { $case: "hostProfile", value: { metadata } } }] }),
    );
    await system.delete(api.DeleteRequest.fromPartial({ resource: { ...metadata, kind: "HostProfile" } }));
    await system.labelHost({ ...host, set: { a: "b" }, remove: [] });
    await system.holdHost({ ...host, reason: "audit" });
    await system.unholdHost(host);
    const items = [{ machine: "m", status: { value: "x" } }];
    await provisioner.setModificationStatuses(api.SetStatusesRequest.fromPartial({ project: "shop", items }));
    const token = await system.createJoinToken(api.CreateJoinTokenRequest.fromPartial({ project: "shop" }));
    await system.revokeJoinToken({ project: "shop", name: token.id });

    const reasons = (await eventsOfOwner()).slice(earlierCount).map(({ reason }) => reason);
    assert.deepEqual(reasons, [
      "Created",
      "Deleted",
      "Labelled",
      "HoldRequested",
      "HoldLifted",
      "Edited",
      "Created",
      "Revoked",
    ]);
  });
});

test("revoking ends open streams and later calls, also when the name is given out again", async () => {
  const ann = await users.owner.createUser("ann", "--role", "viewer", "-p", "shop");
  assert.equal(statSync(join(ann.dataDir, "ann.key")).mode & 0o777, 0o600);
  await ann.withApi(async (system) => {
    const stream = system.watchSecrets(
      { project: "shop", labelSelector: "", resumeToken: "" },
      AbortSignal.timeout(60_000),
    );
    const nextMessage = messageReader(stream);
    await nextMessage();
    const ended = assert.rejects(nextMessage(), { code: status.UNAUTHENTICATED, reason: "REVOKED" });
    await users.owner.ok(["identity", "revoke", "ann"]);
    await ended;
    await assert.rejects(system.renewIdentity({ publicKey: publicKeyOf(generateKey()) }), { reason: "REVOKED" });
  });

  await oakum.createUser("ann", "--installation-admin");
  await assertRefused(ann, ["get", "projects"], /the identity ann has been revoked/);
  const events = (await oakum.events("identity", "ann")).map(({ reason, actor }) => `${reason} ${actor}`);
  assert.deepEqual(events, ["Created owner", "Revoked owner", "Created admin"]);
  await oakum.ok(["identity", "revoke", "ann"]);
});

test("nobody can create an identity with more rights than their own, and a refused one leaves no files", async () => {
  const { owner } = users;
  const folder = scratch();
  const create = (name, ...flags) => ["identity", "create", name, "--dir", join(folder, name), ...flags];
  const cases = [
    [owner, create("a", "--installation-admin"), /needs an admin of the installation/],
    [owner, create("b", "--role", "shop=viewer", "--role", "other=viewer"), /role admin in the project "other"/],
    [owner, ["identity", "revoke", "outsider"], /needs an admin of the installation/],
    [oakum, create("c", "--role", "veiwer"), /did you mean "viewer"/],
    [oakum, create("d", "--role", "shpo=viewer"), /no Project named "shpo"/],
    [oakum, create("viewer", "--role", "viewer"), /there is an identity named viewer/],
    [oakum, ["identity", "create", "e", "--role", "viewer", "--dir", owner.dataDir], /it exists; choose another/],
  ];
  for (const [user, args, pattern] of cases) await assertRefused(user, args, pattern);

  for (const name of ["a", "b", "d", "viewer"]) assert.ok(!existsSync(join(folder, name)), name);
  const { items } = await owner.json(["identity", "list"]);
  assert.deepEqual(
    items.map(({ metadata }) => metadata.name),
    ["operator", "owner", "viewer"],
  );
});

test("the last admin cannot be revoked, and a project in which someone has a role cannot be deleted", async () => {
  await assertRefused(oakum, ["identity", "revoke", "admin"], /admin is the last admin/);
  await assertRefused(oakum, ["delete", "project", "other", "--yes"], /it is used by .*Identity outsider/);
});
