// A password is planted in every place where users write one, and then looked for in all that a viewer can read.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { ListRequest, ProvisionerServiceService, TopologyServiceService, WatchRequest } from "../../libs/api/index.js";
import { kinds, publicKinds } from "../../libs/api/kinds.js";
import { HIDDEN } from "../../libs/api/redaction/hide.js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const PASSWORD = "hunter2";
const admin = new Oakum();
const users = {};
let cloud;

const planted = (place) => `${PASSWORD}-${place}`;
const plantedIn = (data) => [...new Set(JSON.stringify(data).match(/hunter2-[a-z]+/g))].sort();

const project = (instances) => resource("Project", "default", { instances });
const manifest = () =>
  documents(
    project({
      cloudInit: `password: ${planted("cloudinit")}`,
      imageServer: `https://ann:${planted("imageserver")}@images.example`,
    }),
    resource("Provider", "lab", { type: "simulated" }),
    resource("Provider", "cloud", {
      type: "external",
      external: { address: cloud.address, plaintext: true, settings: { account: planted("provider") } },
    }),
    profile({
      files: {
        "/etc/private": { content: planted("file"), mode: "0640", check: ["login", planted("check")] },
        "/etc/public": { content: `hello postgres://app:${planted("url")}@db/app`, mode: "0644" },
      },
    }),
    profile(
      {
        software: { keepalived: { config: `auth_pass ${planted("slot")}` } },
        probes: {
          command: { run: ["login", planted("run")] },
          page: { http: { port: 80, path: `/?u=${planted("query")}` } },
        },
      },
      "vrrp",
    ),
    resource("Machine", "boxed", {
      provider: "cloud",
      instanceProfiles: { a: { config: { "user.a": planted("lxd") } } },
    }),
    resource("ClusterClass", "k", {
      provisioner: "kubeadm",
      controlPlane: {
        machine: { provider: "lab" },
        profiles: ["web"],
        bootstrap: {
          apiServer: { extraArgs: { "oidc-client-secret": planted("flag"), v: "2" } },
          files: { "/etc/tokens": { content: planted("bootstrap"), mode: "0600" } },
        },
      },
      infrastructure: {
        addons: {
          login: { content: resource("Secret", "login").replace("oakum/v1", "v1").replace("login", planted("addon")) },
        },
      },
      variables: [{ name: "word", schema: { type: "string", default: planted("default") } }],
      patches: [
        {
          name: "words",
          target: { controlPlane: true },
          operations: [
            { op: "add", path: "/bootstrap/files/~1etc~1a", value: { content: planted("patch"), mode: "0600" } },
            { op: "replace", path: "/bootstrap/files/~1etc~1tokens/content", valueFrom: { variable: "word" } },
          ],
        },
      ],
    }),
    resource("Cluster", "prod", {
      class: "k",
      version: "1.33.4",
      endpoint: { address: "192.0.2.1" },
      variables: { word: planted("variable") },
    }),
  );

/** Reads every kind by list and by watch, the events, and the calls that have types of their own. */
function readEverything(user) {
  return user.withApi(async (api, connection) => {
    const read = [await api.listEvents({ project: "", kind: "", name: "", pageSize: 1_000, pageToken: "" })];
    for (const kind of publicKinds) read.push(await api.listResources({ kind: kind.name, list: ListRequest.create() }));
    const watch = { kinds: publicKinds.map(({ name }) => name), watch: WatchRequest.create() };
    for await (const message of api.watchResources(watch, AbortSignal.timeout(60_000))) {
      read.push(message);
      if (message.resumeToken !== "") break;
    }
    const provisioner = connection.stub(ProvisionerServiceService);
    read.push(await provisioner.getProjectSettings({ project: "" }));
    read.push(await provisioner.getMachines({ project: "", machines: ["boxed"] }));
    read.push(await connection.stub(TopologyServiceService).listClusterClassRevisions(ListRequest.create()));
    read.push(await api.listProjects(ListRequest.create()));
    return read;
  });
}

before(async () => {
  cloud = await fakeCloud();
  await admin.up();
  await admin.applyManifest(documents(manifest(), resource("Project", "other", {})));
  await eventually(async () => assert.ok((await admin.names("hosts")).length > 0));
  // Each user has the opposite rights in another project, which must make no difference in this one.
  users.viewer = await admin.createUser("viewer", "--role", "default=viewer", "--role", "other=admin");
  users.operator = await admin.createUser("operator", "--role", "default=operator", "--role", "other=viewer");
});
after(async () => {
  await admin.server?.stop();
  cloud.stop();
});

test("a viewer reads no password, and an operator reads them all", async () => {
  assert.deepEqual(plantedIn(await readEverything(users.viewer)), []);
  assert.deepEqual(plantedIn(await readEverything(users.operator)), plantedIn(manifest()));
});

test("a viewer still reads what is public, and that copy cannot be applied", async () => {
  const { stdout } = await users.viewer.ok(["get", kinds.hostProfile.name, "web", "-o", "json"]);
  const { files } = JSON.parse(stdout).spec;
  assert.deepEqual(
    [files["/etc/private"].content, files["/etc/public"].content],
    [HIDDEN, `hello postgres://${HIDDEN}@db/app`],
  );
  const { code, stderr } = await admin.run(["apply", "-f", "-"], stdout);
  assert.equal(code, 2);
  assert.match(stderr, /content: has \(hidden-by-oakum\) in place of its text/);
});

test("a plan says that a password has changed, and not to what", async () => {
  const files = (text) => ({ "/a": { content: planted(text), mode: "0600" }, "/b": { content: text, mode: "0644" } });
  await admin.applyManifest(profile({ files: files("old") }, "planned"));
  const [{ detail }] = await admin.plan(profile({ files: files("new") }, "planned"));
  assert.equal(detail, 'spec.files["/a"].content changed, spec.files["/b"].content "old" → "new"');
});

const secret = (text) => resource("Secret", "boot", { data: { config: text } });
const FROM_SECRET = { cloudInitSecret: { name: "boot", key: "config" } };

test("cloud-init comes from a Secret, and reaches the provider but no user", async () => {
  const machine = resource("Machine", "fresh", { provider: "cloud" });
  await admin.applyManifest(documents(secret("password: sealed-word"), project(FROM_SECRET), machine));
  await eventually(() => {
    const { request } = cloud.calls.find((call) => call.name === "startInstance" && call.request.spec.name === "fresh");
    assert.match(request.spec.boot.userData, /"password":"sealed-word"/);
  });
  assert.doesNotMatch(JSON.stringify(await readEverything(admin)), /sealed-word/);
  assert.match((await admin.run(["delete", "secret", "boot", "--yes"])).stderr, /used by Project default/);
});

test("mistakes in cloud-init and in mirror URLs are refused without being quoted", async () => {
  await admin.applyManifest(documents(secret("{}"), project(FROM_SECRET)));
  for (const [text, refusal] of [
    [secret(`a: *${PASSWORD}`), /is the Project's cloud-init, and is not cloud-config: it is not YAML/],
    [resource("Secret", "boot", { data: { other: "x" } }), /Project default uses the entry "config"/],
    [project({ ...FROM_SECRET, cloudInit: "{}" }), /not both/],
    [project({ cloudInitSecret: { name: "boot", key: "confg" } }), /did you mean "config"/],
    [project({ packageMirror: `https://ann:${PASSWORD}@mirror.example` }), /must hold no password/],
  ]) {
    const { stderr } = await admin.run(["apply", "-f", "-"], text);
    assert.match(stderr, refusal);
    assert.ok(!stderr.includes(PASSWORD), stderr);
  }
});
