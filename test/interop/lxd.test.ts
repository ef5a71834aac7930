// The LXD backend against a stand-in for LXD's REST API. This tests the backend's logic, and test/real/guest-lxd.test.ts
// shows that a real LXD accepts its calls. The certificates are made by openssl.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { InstanceSpec, LxdSettings, NetworkInterface, ProviderResource } from "../../libs/api/index.js";
import { LxdBackend } from "../../libs/backends/lxd/lxd.js";
import { run } from "../../libs/base/programs.js";
import { Authority } from "../../libs/pki/authority.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { assertConforms } from "../support/providers.js";
import { scratch } from "../support/scratch.js";

/** All that the stand-in stores, by its path in the API. */
const objects = new Map([["/storage-pools/default", { name: "default" }]]);
const members = ["one", "two"].map((server_name) => ({ server_name, status: "Online" }));
let lastOperation;

const CONSOLE = "[\x1b[0;32m  OK  \x1b[0m] Started\r\ncurl: (7) Failed to connect\r\n";

const failure = (code, error) => ({ type: "error", error_code: code, error });

/** Answers that the work goes on in the background. Waiting for it then gives this error, or success. */
function inBackground(err = undefined) {
  lastOperation = { status_code: err ? 400 : 200, err };
  return { type: "async", operation: "/1.0/operations/1" };
}

/** In a cluster, a network is first defined on each member, and then created by one call that names no member. */
function createNetwork(target, body) {
  const path = `/networks/${body.name}`;
  const existing = objects.get(path);
  if (body.name.length > 15) return failure(400, "Network interface is too long");
  if (target) {
    objects.set(path, { name: body.name, status: "Pending", locations: [...(existing?.locations ?? []), target] });
    return {};
  }
  if (existing?.locations.length !== members.length + 1) return failure(400, "Network not defined on nodes");
  return createObject("/networks", target, body);
}

function createObject(collection, target, body) {
  const path = `${collection}/${body.name}`;
  const existing = objects.get(path);
  if (existing && existing.status !== "Pending") return failure(409, "It already exists");
  if (body.source?.alias === "huge") return inBackground("write: no space left on device");
  const isInstance = collection === "/instances";
  if (body.source?.alias === "rocky") body.config["image.requirements.cdrom_agent"] = "true";
  objects.set(path, { ...body, location: target, status: isInstance ? "Stopped" : "Created" });
  return isInstance ? inBackground() : {};
}

function changeState(instance, action) {
  const hasAgentDisk = Object.values(instance.devices).some(({ source }) => source === "agent:config");
  if (instance.config["image.requirements.cdrom_agent"] && !hasAgentDisk)
    return inBackground("This virtual machine image requires an agent:config disk be added");
  instance.status = action === "start" ? "Running" : "Stopped";
  return inBackground();
}

function answerAboutObject(method, path, body) {
  if (path.endsWith("/state")) return changeState(objects.get(path.replace(/\/state$/, "")), body.action);
  const found = objects.get(path);
  if (found === undefined) return failure(404, "not found");
  if (method === "PATCH" && body.devices) body.devices = { ...found.devices, ...body.devices };
  if (method !== "DELETE") return { metadata: Object.assign(found, body) };
  if (found.status === "Running") return failure(400, "Instance is running");
  objects.delete(path);
  return {};
}

function answer(method, path, { target = "", recursion, timeout }, body) {
  if (path === "") return { metadata: { auth: "trusted" } };
  if (path === "/cluster") return { metadata: { enabled: true } };
  if (path === "/cluster/members") return { metadata: [...members, { server_name: "three", status: "Offline" }] };
  // Every operation is taken to outlast any time limit, which LXD reports as an error.
  if (path === "/operations/1/wait")
    return timeout === "-1" ? { metadata: lastOperation } : failure(500, "context deadline exceeded");
  if (recursion) {
    const children = [...objects].filter(([key]) => key.replace(/\/[^/]+$/, "") === path);
    return { metadata: children.map(([, object]) => object) };
  }
  if (method !== "POST") return answerAboutObject(method, path, body);
  return path === "/networks" ? createNetwork(target, body) : createObject(path, target, body);
}

/** Makes a certificate like LXD's own, which is self-signed and is not a CA. */
async function selfSigned() {
  const cwd = scratch();
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key"];
  const certificate = ["-subj", "/CN=lxd", "-addext", "basicConstraints=CA:FALSE", "-out", "cert"];
  await run(["openssl", "req", "-x509", ...key, ...certificate], { cwd });
  return { key: readFileSync(`${cwd}/key`, "utf8"), cert: readFileSync(`${cwd}/cert`, "utf8") };
}

const serverKeys = await selfSigned();
const client = await selfSigned();
const server = createServer({ ...serverKeys, ca: client.cert, requestCert: true }, async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "https://lxd");
  if (pathname.endsWith("/console")) return response.end(CONSOLE);
  const body = JSON.parse((await text(request)) || "null");
  response.end(
    JSON.stringify({
      type: "sync",
      ...answer(request.method, pathname.slice(4), Object.fromEntries(searchParams), body),
    }),
  );
}).listen(0, "127.0.0.1");
await once(server, "listening");
after(() => server.close());

const settings = {
  address: `https://127.0.0.1:${server.address().port}`,
  serverCertificate: serverKeys.cert,
  clientCertificate: client.cert,
  project: "default",
  pool: "default",
  profiles: ["default"],
};
const open = (owner, more = {}) => new LxdBackend(LxdSettings.fromPartial({ ...settings, ...more }), owner, client.key);
const signal = new AbortController().signal;

test("the conformance suite passes, and leaves nothing", async () => {
  await assertConforms(async (owner) => open(owner), { images: [{ source: "debian" }] }, 16);
  assert.deepEqual([...objects.keys()], ["/storage-pools/default"]);
});

test("members that are online are the zones, and a server with another certificate is refused", async () => {
  assert.deepEqual((await open("o").describe(signal)).zones, ["one", "two"]);
  await assert.rejects(
    open("o", { serverCertificate: Authority.generate("x").certificate }).describe(signal),
    /cannot reach LXD/,
  );
});

test("an instance gets its limits, profiles, volumes and addresses; a full member is the zone's fault", async () => {
  const spec = {
    machineUid: "1",
    constraints: { cores: 2, memory: 1024 },
    profiles: ["p"],
    volumes: [{ name: "d", id: "v", path: "/d" }],
    boot: { userData: "u" },
  };
  const link = NetworkInterface.fromPartial({
    name: "eth0",
    parent: "br0",
    mac: "02:00:00:00:00:01",
    addresses: ["10.0.0.5/24"],
  });
  await assert.rejects(open("o").start(InstanceSpec.fromPartial({ ...spec, images: [{ source: "huge" }] }), signal), {
    reason: "InsufficientResources",
    zonal: true,
  });
  const { id } = await open("o").start(InstanceSpec.fromPartial(spec), signal, [link]);
  const { config, profiles, devices } = objects.get(`/instances/${id}`);
  assert.deepEqual(
    [config["limits.cpu"], config["limits.memory"], config["cloud-init.user-data"], profiles],
    ["2", "1024B", "u", ["default", "p"]],
  );
  assert.deepEqual(
    [
      devices.eth0.parent,
      devices["volume-d"].path,
      JSON.parse(config["cloud-init.network-config"]).ethernets.eth0.addresses,
    ],
    ["br0", "/d", ["10.0.0.5/24"]],
  );
});

test("a profile that has drifted is repaired, and one of that name without the tag is left alone", async () => {
  const profile = ProviderResource.fromPartial({ kind: "profile", id: "p", profile: { config: { a: "b" } } });
  await open("o").resources.ensure(profile, [], signal);
  objects.get("/profiles/p").config.a = "edited";
  await open("o").resources.ensure(profile, [], signal);
  assert.equal(objects.get("/profiles/p").config.a, "b");
  await assert.rejects(open("o2").resources.ensure(profile, [], signal), /was not made for this Provider/);
});

test("a virtual machine whose image needs the disk of Incus's agent gets it", async () => {
  const spec = InstanceSpec.fromPartial({ machineUid: "2", images: [{ source: "rocky" }] });
  const { id } = await open("o", { virtualMachines: true }).start(spec, signal);
  const { status, devices } = objects.get(`/instances/${id}`);
  assert.deepEqual([status, Object.keys(devices)], ["Running", ["root", "incus-agent"]]);
});

test("`why` shows the console of a machine that does not enrol, but not to a viewer", async (t) => {
  const oakum = await new Oakum().up();
  t.after(() => oakum.server.stop());
  const provider = {
    type: "lxd",
    lxd: { ...settings, clientKey: { name: "lxd", key: "key" } },
    images: [{ source: "debian" }],
    agentTimeout: "2s",
    hub: "127.0.0.1:7443",
    publicHub: "127.0.0.1:7444",
  };
  await oakum.applyManifest(
    documents(
      resource("Secret", "lxd", { data: { key: client.key } }),
      resource("Provider", "lxd", provider),
      resource("Machine", "late", { provider: "lxd" }),
    ),
  );
  const shown =
    /JoinClusterTimeoutError.*its console ends with:\n +\| \[ {2}OK {2}\] Started\n +\| curl: \(7\) Failed to connect\n$/s;
  await oakum.waitForOutput(["why", "machine", "late"], shown);

  const viewer = await oakum.createUser("viewer", "--role", "viewer");
  assert.match(await viewer.stdout(["why", "machine", "late"]), /ends with:\n +\| \(hidden-by-oakum\)\n$/);
  assert.equal((await viewer.get("machine", "late")).status.console, "(hidden-by-oakum)");
});
