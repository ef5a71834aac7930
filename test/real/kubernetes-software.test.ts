// Packages, registries, add-ons and kubeconfigs on one lab node.
import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { parse } from "yaml";
import { ClusterAccess, KubernetesLab, NEWEST, OLDER, webManifest, withKubernetesLab } from "../kubernetes/lab.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { documents, resource } from "../support/manifests.js";
import { readyOf } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

const PASSWORD = "registry-s3cret";
const TOKEN = "addon-s3cret";
const REGISTRY = "/etc/containerd/certs.d/dropped.example.com";

/** An add-on in the wrong order: the object comes before its definition and its namespace. */
const WIDGETS = `
apiVersion: example.com/v1
kind: Widget
metadata: {name: first, namespace: widgets}
spec: {mode: 0644}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: widgets}
`;
const configMap = (name, more) => JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, ...more });
const secretAddon = (manifests) => resource("Secret", "addon", { data: { manifests } });
const ADDONS = {
  widgets: { content: WIDGETS },
  web: { content: webManifest(1) },
  hidden: { secret: { name: "addon", key: "manifests" } },
};

describe("a cluster's software and access", await withKubernetesLab(), () => {
  const test = sequentialTests(() => lab.report());
  const lab = new KubernetesLab({ versions: [OLDER, NEWEST] });
  let postgres;
  let databaseUrl;
  let host;
  let cluster;
  let registry;
  const project = (...names) =>
    lab.project({ kubernetes: { registries: Object.fromEntries(names.map((name) => [name, registry])) } });

  const manifest = (addons = ADDONS, more = {}) =>
    lab.manifest({
      controlPlane: { strategy: { type: "InPlace" }, bootstrap: { imageRepository: "registry.example.com:5000" } },
      classSpec: { infrastructure: { addons } },
      spec: { network: { podNetwork: "own" } },
      ...more,
    });

  const waitForWhy = (pattern) =>
    eventually(async () => {
      const { stdout } = await lab.ok(["why", "cluster", "prod"]);
      assert.match(stdout, pattern);
      return stdout;
    }, 120_000);

  const waitUntilReady = () => lab.ok(["resume", "prod", "--wait", "--timeout", "5m"]);
  const kubeconfig = async (...flags) => await lab.stdout(["kubeconfig", "prod", ...flags]);
  const plannedAddonChanges = async (text) =>
    (await lab.plan(text)).flatMap(({ kind, action, name }) => (kind === "Addon" ? `${action} ${name}` : []));
  const valueAt = (path, ...object) => cluster.kubectl(["get", ...object, `-o=jsonpath={${path}}`]);

  before(async () => {
    postgres = await startPostgres();
    databaseUrl = await postgres.newDatabase();
    await lab.start({ OAKUM_DATABASE_URL: databaseUrl });
  });
  after(() => lab.stop().finally(() => postgres.stop()));

  test("with no pod network, add-ons are applied and a kubeconfig works before the cluster is Ready", async () => {
    registry = { ...(await lab.upstreams.privateRegistry(PASSWORD)), password: { name: "registry", key: "password" } };
    const all = documents(
      project("registry.example.com:5000", "dropped.example.com"),
      resource("Secret", "registry", { data: { password: PASSWORD } }),
      secretAddon(configMap("hidden", { data: { token: TOKEN } })),
      manifest(),
    );
    assert.deepEqual(await plannedAddonChanges(all), ["apply hidden", "apply web", "apply widgets"]);

    await lab.applyManifest(all);
    assert.match((await lab.run(["kubeconfig", "prod"])).stderr, /no host of prod has an API server that answers/);
    await eventually(async () => assert.equal((await lab.names("hosts")).length, 1), 300_000);

    [host] = await lab.hosts();
    // The node must keep its Host's name throughout, whatever the machine's own host name is.
    await host.run(["hostname", "NUC-1"]);
    cluster = new ClusterAccess(await eventually(kubeconfig, 600_000));

    await waitForWhy(/not available yet: default\/web, kube-system\/coredns/);
    assert.equal(await valueAt(".spec.mode", "widget", "first", "--namespace=widgets"), "420");
    assert.equal(await valueAt(".data.token", "configmap", "hidden"), TOKEN);
    assert.notEqual(readyOf(await lab.get("cluster", "prod")).status, "True");
  });

  test("the cluster becomes Ready with the user's own pod network, and its plan is empty", async () => {
    await cluster.kubectl(["wait", `node/${host.name}`, "--for=jsonpath={.spec.podCIDR}", "--timeout=120s"]);
    const subnet = await valueAt(".spec.podCIDR", "node", host.name);
    const ipam = { type: "host-local", subnet, routes: [{ dst: "0.0.0.0/0" }] };
    const plugins = [{ type: "bridge", bridge: "cni0", isGateway: true, ipam }];
    await host.put("/etc/cni/net.d/10-own.conflist", JSON.stringify({ cniVersion: "1.0.0", name: "own", plugins }));
    await waitUntilReady();
    assert.equal(await valueAt(".status.availableReplicas", "deployment", "web"), "1");
    assert.deepEqual(await lab.plan(manifest()), []);
  });

  test("a kubeconfig is in the caller's name, is recorded, leaves no key behind, and expires", async () => {
    const file = join(scratch(), "kubeconfig");
    await kubeconfig("-f", file);
    await kubeconfig("-f", file, "--for", "15s");
    assert.equal(statSync(file).mode & 0o777, 0o600);

    const text = readFileSync(file, "utf8");
    const shortLivedAccess = new ClusterAccess(text);
    const { users, clusters } = parse(text);
    const { username, groups } = JSON.parse(await shortLivedAccess.kubectl(["auth", "whoami", "-o", "json"])).status
      .userInfo;
    assert.equal(username, "oakum:admin");
    assert.deepEqual(groups, ["oakum:admins", "system:authenticated"]);
    assert.equal(clusters[0].cluster.server, `https://${lab.apiAddress}:6443`);

    await eventually(
      async () => assert.match((await shortLivedAccess.try(["get", "nodes"])).stderr, /must be logged in/),
      60_000,
    );

    const { serialNumber } = new X509Certificate(atob(users[0].user["client-certificate-data"]));
    const events = await lab.stdout(["events", "cluster", "prod"]);
    assert.ok(events.includes(`for oakum:admin, for 15s, with the serial number ${serialNumber}`), events);

    // No secret may appear in the database or in a log, as text or in hex.
    const key = users[0].user["client-key-data"];
    const traces = [
      await postgres.dump(databaseUrl),
      lab.server.output,
      await host.sh("journalctl -u oakum-agent"),
    ].join();
    assert.ok(traces.includes("COPY ") && traces.includes("KubeconfigIssued"));
    for (const secret of [key.slice(100, 160), atob(key).split("\n")[2], PASSWORD, btoa(`nodes:${PASSWORD}`), TOKEN]) {
      assert.ok(![secret, Buffer.from(secret).toString("hex")].some((form) => traces.includes(form)), secret);
    }

    writeFileSync(file, "my own");
    assert.match(
      (await lab.run(["kubeconfig", "prod", "-f", file])).stderr,
      /not a kubeconfig that this command wrote/,
    );
  });

  test("the hub logs in to a registry for the host, and a dropped registry's files are removed with no restart", async () => {
    assert.match(await host.sh("cat /etc/containerd/config.toml"), /"registry.example.com:5000\/pause:3.10"/);
    assert.match(await host.sh("ctr --namespace=k8s.io images list --quiet"), /^registry.example.com:5000\/etcd:/m);
    assert.equal(await host.sh(`cd ${REGISTRY}; stat -c '%a %n' *`), "600 hosts.toml");
    assert.ok(!(await host.sh(`cat ${REGISTRY}/hosts.toml`)).includes(btoa(`nodes:${PASSWORD}`)));
    const containerdInvocationId = () => host.sh("systemctl show -P InvocationID containerd");
    const earlier = await containerdInvocationId();
    await lab.applyManifest(project("registry.example.com:5000"));
    await eventually(async () => assert.equal(await host.sh(`find ${REGISTRY} -type f`), ""));
    assert.equal(await containerdInvocationId(), earlier);
  });

  test("an invalid object in a Secret is named without its values, and holds back its whole add-on", async () => {
    const validObject = configMap("hidden", { data: { token: "second" } });
    const broken = secretAddon(documents(validObject, configMap("bad", { immutable: TOKEN })));
    assert.deepEqual(await plannedAddonChanges(broken), ["apply hidden"]);
    await lab.applyManifest(broken);
    assert.ok(!(await waitForWhy(/hidden: ConfigMap bad: Invalid at immutable/)).includes(TOKEN));
    assert.equal(await valueAt(".data.token", "configmap", "hidden"), TOKEN);
    await lab.applyManifest(secretAddon(validObject));
    await eventually(async () => assert.equal(await valueAt(".data.token", "configmap", "hidden"), "second"));
    await waitUntilReady();
  });

  test("an unknown kind and a change that never starts are named; a removed add-on stays, and is not waited for", async () => {
    const web = { content: edited(webManifest(1), "busybox:1", "busybox:missing") };
    await lab.applyManifest(
      manifest({ ...ADDONS, web, odd: { content: edited(configMap("x"), "ConfigMap", "Gadget") } }),
    );
    await waitForWhy(/odd: Gadget x: the cluster serves no Gadget in v1/);

    await lab.applyManifest(manifest({ ...ADDONS, web }));
    await waitForWhy(/not available yet: default\/web/);
    assert.deepEqual(await plannedAddonChanges(manifest({})), ["forget hidden", "forget web", "forget widgets"]);
    await lab.converge(manifest({}));
    assert.equal((await cluster.items("deployments,services", "-l", "oakum/addon=web")).length, 2);
  });

  const sources = () => host.sh("grep -rho 'core:/stable:/v[0-9.]*' /etc/apt/sources.list.d");

  test("a version with no packages is refused before the host changes", async () => {
    const aptFileTimes = () =>
      host.sh("find /etc/apt /var/lib/apt/lists /var/lib/dpkg/status -type f -printf '%p %T@\\n'");
    const earlier = await aptFileTimes();
    await lab.applyManifest(manifest({}, { version: "1.34.9" }));
    await waitForWhy(/kubelet: version 1.34.9 is not in this host's repositories; they have 1.34.3-1.1/);
    assert.equal(await aptFileTimes(), earlier);
    await lab.converge(manifest({}));
  });

  test("a minor upgrade switches the repository", async () => {
    assert.equal(await sources(), "core:/stable:/v1.33");
    await lab.converge(manifest({}, { version: NEWEST }), "15m");
    assert.equal(await sources(), "core:/stable:/v1.34");
    assert.equal(await host.sh("apt-mark showhold"), "kubeadm\nkubectl\nkubelet");
    assert.equal(await host.run(["hostname"]), "NUC-1");
    assert.deepEqual(await valueAt(".items[*].metadata.name", "nodes"), host.name);
  });
});
