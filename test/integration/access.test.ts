import assert from "node:assert/strict";
import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import { readConfig } from "../../cli/sdk/config.js";
import { readDescriptors } from "../../libs/api/descriptors.js";
import * as api from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Connection } from "../../libs/rpc/client.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { Store } from "../../libs/store/store.js";
import { eventually, scratch } from "../support/basics.js";
import { outcomeOfCall } from "../support/calls.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";

const oakum = new Oakum();
const messages = { ...api };
const folder = scratch();
const users = {};
let postgres;
let store;

const inProject = (project, kind, name, spec) =>
  JSON.stringify({ apiVersion: "oakum/v1", kind, metadata: { name, project }, spec });
const projectFiles = (project, description = "") =>
  documents(
    resource("Project", project, { description }),
    inProject(project, "Provider", "lab", { type: "simulated" }),
    inProject(project, "Machine", "m", { provider: "lab" }),
  );
async function newUser(name, flags, by = oakum) {
  await by.ok(["identity", "create", name, "--dir", join(folder, name), ...flags]);
  return new Oakum(join(folder, name));
}
async function refuses(user, args, pattern, input) {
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
  const roles = {
    viewer: "shop=viewer",
    operator: "shop=Operator",
    owner: "shop=admin",
    outsider: "other=admin",
    victim: "shop=viewer",
  };
  await Promise.all(
    Object.entries(roles).map(async ([name, role]) => (users[name] = await newUser(name, ["--role", role]))),
  );
});
after(async () => {
  await oakum.server.stop();
  await store.close();
  await postgres.stop();
});

/** Who may make each call about the project `shop`. `owner` is its admin, and `root` the installation's. */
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
    ${`Secret Provider Subnet Volume Machine ClusterInfrastructure HostProfile Host ClusterMembership DisruptionBudget Operation Cluster
      ClusterClass ClusterClassRevision ControlPlane MachineDeployment MachinePool MachineSet Hook GitSource Rollout`
      .split(/\s+/)
      .map(
        (kind) =>
          `Get${kind} ${["List", "Watch"].map((verb) => verb + kind + (kind.endsWith("s") ? "es" : "s")).join(" ")}`,
      )
      .join(" ")}`,
  ],
  [
    "operator owner root",
    "Apply Plan Delete IssueKubeconfig ForceDrain DraftAdoption CreateJoinToken RevokeJoinToken LabelHost HoldHost UnholdHost ReadLogs RequestRemoval RetryMachines SteerRollout SyncGitSource PlanGitSource ReadGitSecrets EditGitSecrets",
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
    "CreateMachines UpdateMachines DestroyMachines EnsureInfrastructure PlanMachines PlanResources PlanHosts EditOperations SurveyAgents",
  ],
  ["agent foreignAgent", "Attach Confirm RenewCertificate SendSnapshot FetchSnapshot"],
  // Only the public listener has it.
  ["", "Enrol"],
];

test("every RPC admits exactly its callers, among each role, an agent and another project", async (t) => {
  const installation = await openInstallation(
    store,
    new Keyring(() => readFileSync(join(oakum.dataDir, "master.key"), "utf8"), ""),
  );
  const agentIn = async (project) => {
    const { metadata } = await eventually(async () => (await store.get(kinds.host, project, "m")) ?? assert.fail());
    return installation.authority.issue({ type: "agent", ...metadata });
  };
  const credentialsOf = async (user) => (await readConfig(user.config)).credentials;
  // The weakest come first, so that nobody finds done what an earlier caller was allowed to do.
  const callers = Object.entries({
    foreignAgent: await agentIn("other"),
    agent: await agentIn("shop"),
    service: installation.authority.issue({ type: "service", name: "topology" }),
    outsider: await credentialsOf(users.outsider),
    viewer: await credentialsOf(users.viewer),
    operator: await credentialsOf(users.operator),
    owner: await credentialsOf(users.owner),
    root: await credentialsOf(oakum),
  }).map(([who, credentials]) => [who, new Connection(oakum.server.address, credentials)]);
  t.after(() => callers.map(([, connection]) => connection.close()));

  const where = { project: "shop", name: "none" };
  const everyField = {
    ...where,
    get: where,
    list: where,
    watch: where,
    kind: "Cluster",
    kinds: ["Cluster"],
    machine: "m",
    type: "lxd",
    resource: { ...where, kind: "Cluster" },
    resources: [{ kind: { $case: "cluster", value: { metadata: where } } }],
    roles: { shop: api.Role.VIEWER },
    message: { $case: "hello", value: {} },
  };
  const overrides = {
    GetProject: { name: "shop" },
    ConfirmIdentity: { name: "root" },
    RevokeIdentity: { name: "victim" },
    SetHostNetwork: { interfaces: [] },
  };
  const rules = new Map(RULES.flatMap(([who, methods]) => methods.split(/\s+/).map((method) => [method, who])));
  const served = readDescriptors()
    .file.filter((file) => /^oakum\.(?!hooks|provider\.)/.test(file.package))
    .flatMap((file) => file.service.flatMap((service) => service.method.map((method) => [service.name, method])));
  assert.deepEqual(served.map(([, { name }]) => name).sort(), [...rules.keys()].sort(), "each RPC has a rule");

  for (const [service, { name, inputType }] of served) {
    const request = messages[inputType.split(".").at(-1)].fromPartial({ ...everyField, ...overrides[name] });
    const admitted = [];
    for (const [who, connection] of callers) {
      const { code, reason } = await outcomeOfCall(
        connection,
        messages[`${service}Service`],
        name[0].toLowerCase() + name.slice(1),
        request,
      );
      assert.ok(
        ![status.INTERNAL, status.UNAVAILABLE, status.UNAUTHENTICATED].includes(code),
        `${who}, ${name}: ${status[code]}`,
      );
      if (reason !== "NOT_ALLOWED" && code !== status.UNIMPLEMENTED) admitted.push(who);
    }
    assert.deepEqual(admitted.sort(), rules.get(name).split(" ").filter(Boolean).sort(), name);
  }
});

test("what reaches the server needs the installation's admin, and a refused apply stores nothing", async () => {
  const { operator, owner } = users;
  const apply = ["apply", "-f", "-"];
  const profile = inProject("shop", "HostProfile", "web", {});
  const cases = [
    [
      owner,
      projectFiles("shop").replace('"simulated"', '"simulated","zones":["a"]'),
      /changing Provider lab needs an admin of the installation/,
    ],
    [
      owner,
      inProject("shop", "Hook", "h", { address: "127.0.0.1:1", hooks: ["BeforeClusterCreate"] }),
      /creating Hook h needs an admin of the/,
    ],
    [owner, resource("Project", "new", {}), /needs the role operator in the project "new"/],
    [operator, projectFiles("shop", "mine"), /changing Project shop needs the role admin/],
    [
      operator,
      inProject("other", "HostProfile", "web", {}),
      /role operator in the project "other", which operator lacks/,
    ],
  ];
  await Promise.all([
    ...cases.map(([user, manifest, pattern]) => refuses(user, apply, pattern, documents(profile, manifest))),
    refuses(owner, ["delete", "project", "shop", "--yes"], /needs an admin of the installation/),
    refuses(owner, ["delete", "provider", "lab", "-p", "shop", "--yes"], /needs an admin of the installation/),
  ]);
  assert.deepEqual(await oakum.names("hostprofiles", "-p", "shop"), []);
  await operator.ok(apply, documents(projectFiles("shop"), profile));
  await owner.ok(apply, projectFiles("shop", "ours"));
});

test("a user sees only its own projects, and none of the installation's events", async () => {
  assert.deepEqual(await users.viewer.names("projects"), ["shop"]);
  await refuses(users.viewer, ["get", "project", "other"], /needs the role viewer/);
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
      if (projects.length > 0)
        for (const name of ["other", "shop"]) await oakum.ok(["apply", "-f", "-"], projectFiles(name, "last"));
    }
    assert.deepEqual(seen, ["shop", "shop"]);
  });
  const kindsSeenBy = async (user) =>
    (await user.json(["events", "-p", "shop"])).items.map(({ subject }) => subject.kind);
  assert.deepEqual(
    [(await kindsSeenBy(users.owner)).includes("Identity"), (await kindsSeenBy(oakum)).includes("Identity")],
    [false, true],
  );
});

test("every write of a user is an event with that user's name", async () => {
  await users.owner.withApi(async (system, connection) => {
    const host = { project: "shop", name: "m" };
    const provisioner = connection.stub(api.ProvisionerServiceService);
    const profile = { metadata: { project: "shop", name: "audited" } };
    let token;
    const writes = {
      Created: () =>
        system.apply(api.ApplyRequest.fromPartial({ resources: [{ kind: { $case: "hostProfile", value: profile } }] })),
      Deleted: () =>
        system.delete(api.DeleteRequest.fromPartial({ resource: { ...profile.metadata, kind: "HostProfile" } })),
      Labelled: () => system.labelHost({ ...host, set: { a: "b" }, remove: [] }),
      HoldRequested: () => system.holdHost({ ...host, reason: "audit" }),
      HoldLifted: () => system.unholdHost(host),
      Edited: () =>
        provisioner.setModificationStatuses(
          api.SetStatusesRequest.fromPartial({ project: "shop", items: [{ machine: "m", status: { value: "x" } }] }),
        ),
      "Created ": async () =>
        (token = await system.createJoinToken(api.CreateJoinTokenRequest.fromPartial({ project: "shop" }))),
      Revoked: () => system.revokeJoinToken({ project: "shop", name: token.id }),
    };
    const own = () => store.sql`select reason from oakum.events where actor = 'owner' order by id`;
    const earlier = (await own()).length;
    for (const write of Object.values(writes)) await write();
    assert.deepEqual(
      (await own()).slice(earlier).map(({ reason }) => reason),
      Object.keys(writes).map((reason) => reason.trim()),
    );
  });
});

test("revoking ends open streams and later calls, also when the name is given out again", async () => {
  const ann = await newUser("ann", ["--role", "viewer", "-p", "shop"], users.owner);
  assert.equal(statSync(join(ann.dataDir, "ann.key")).mode & 0o777, 0o600);
  await ann.withApi(async (system) => {
    const stream = system.watchSecrets(
      { project: "shop", labelSelector: "", resumeToken: "" },
      AbortSignal.timeout(60_000),
    );
    const iterator = stream[Symbol.asyncIterator]();
    await iterator.next();
    const ended = assert.rejects(iterator.next(), { code: status.UNAUTHENTICATED, reason: "REVOKED" });
    await users.owner.ok(["identity", "revoke", "ann"]);
    await ended;
    await assert.rejects(system.renewIdentity({ publicKey: publicKeyOf(generateKey()) }), { reason: "REVOKED" });
  });
  await oakum.ok(["identity", "create", "ann", "--installation-admin", "--dir", join(folder, "ann-2")]);
  await refuses(ann, ["get", "projects"], /the identity ann has been revoked/);
  const events = (await oakum.json(["events", "identity", "ann"])).items.map(
    ({ reason, actor }) => `${reason} ${actor}`,
  );
  assert.deepEqual(events, ["Created owner", "Revoked owner", "Created admin"]);
});

test("nobody hands out more than they have, or removes the last admin", async () => {
  const { owner } = users;
  const create = (name, ...flags) => ["identity", "create", name, "--dir", join(folder, `refused-${name}`), ...flags];
  await Promise.all([
    refuses(owner, create("a", "--installation-admin"), /needs an admin of the installation/),
    refuses(owner, create("b", "--role", "shop=viewer", "--role", "other=viewer"), /role admin in the project "other"/),
    refuses(owner, ["identity", "revoke", "outsider"], /needs an admin of the installation/),
    refuses(oakum, create("c", "--role", "veiwer"), /did you mean "viewer"/),
    refuses(oakum, create("d", "--role", "shpo=viewer"), /no Project named "shpo"/),
    refuses(oakum, create("viewer", "--role", "viewer"), /there is an identity named viewer/),
    refuses(oakum, ["identity", "create", "e", "--role", "viewer", "--dir", folder], /it exists; choose another/),
  ]);
  assert.ok(!["a", "b", "d", "viewer"].some((name) => existsSync(join(folder, `refused-${name}`))));
  assert.deepEqual(
    (await owner.json(["identity", "list"])).items.map(({ metadata }) => metadata.name),
    ["operator", "owner", "viewer"],
  );
  await oakum.ok(["identity", "revoke", "ann"]);
  await refuses(oakum, ["identity", "revoke", "admin"], /admin is the last admin/);
  await refuses(oakum, ["delete", "project", "other", "--yes"], /it is used by .*Identity outsider/);
});
