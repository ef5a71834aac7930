// The LXD backend against a stand-in for LXD's REST API. It tests the backend's logic, and does not show that LXD accepts its calls.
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
import { scratch } from "../support/basics.js";
import { assertConforms } from "../support/providers.js";

const things = new Map([["/storage-pools/default", { name: "default" }]]);
const members = ["one", "two"].map((server_name) => ({ server_name, status: "Online" }));
let operation;

function answer(method, path, { target = "", recursion }, body) {
  const found = things.get(path);
  const fail = (error_code, error) => ({ type: "error", error_code, error });
  const later = (err) => {
    operation = { status_code: err ? 400 : 200, err };
    return { type: "async", operation: "/1.0/operations/1" };
  };
  if (path === "") return { metadata: { auth: "trusted" } };
  if (path === "/cluster") return { metadata: { enabled: true } };
  if (path === "/cluster/members") return { metadata: [...members, { server_name: "three", status: "Offline" }] };
  if (path === "/operations/1/wait") return { metadata: operation };
  if (recursion)
    return { metadata: [...things].filter(([key]) => key.replace(/\/[^/]+$/, "") === path).map(([, thing]) => thing) };
  if (method === "POST") {
    const key = `${path}/${body.name}`;
    const had = things.get(`${path}/${body.name}`);
    if (path === "/networks" && body.name.length > 15) return fail(400, "Network interface is too long");
    if (path === "/networks" && target)
      return void things.set(key, {
        name: body.name,
        status: "Pending",
        locations: [...(had?.locations ?? []), target],
      });
    if (path === "/networks" && had?.locations.length !== members.length + 1)
      return fail(400, "Network not defined on nodes");
    if (had && had.status !== "Pending") return fail(409, "It already exists");
    if (body.source?.alias === "huge") return later("write: no space left on device");
    things.set(key, { ...body, location: target, status: path === "/instances" ? "Stopped" : "Created" });
    return path === "/instances" ? later() : {};
  }
  if (path.endsWith("/state")) {
    things.get(path.replace(/\/state$/, "")).status = body.action === "start" ? "Running" : "Stopped";
    return later();
  }
  if (found === undefined) return fail(404, "not found");
  if (method === "DELETE")
    return found.status === "Running" ? fail(400, "Instance is running") : void things.delete(path);
  return { metadata: Object.assign(found, body) };
}

/** As LXD's own: signed by itself, and no CA. */
async function selfSigned() {
  const cwd = scratch();
  await run(
    [
      "openssl",
      "req",
      "-x509",
      "-newkey",
      "ec",
      "-pkeyopt",
      "ec_paramgen_curve:P-256",
      "-nodes",
      "-subj",
      "/CN=lxd",
      "-addext",
      "basicConstraints=CA:FALSE",
      "-keyout",
      "key",
      "-out",
      "cert",
    ],
    { cwd },
  );
  return { key: readFileSync(`${cwd}/key`, "utf8"), cert: readFileSync(`${cwd}/cert`, "utf8") };
}
const own = await selfSigned();
const client = await selfSigned();
const server = createServer({ ...own, ca: client.cert, requestCert: true }, async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "https://lxd");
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
  serverCertificate: own.cert,
  clientCertificate: client.cert,
  project: "default",
  pool: "default",
  profiles: ["default"],
};
const open = (owner, more = {}) => new LxdBackend(LxdSettings.fromPartial({ ...settings, ...more }), owner, client.key);
const signal = new AbortController().signal;

test("the conformance suite passes, and leaves nothing", async () => {
  await assertConforms(async (owner) => open(owner), { images: [{ source: "debian" }] }, 16);
  assert.deepEqual([...things.keys()], ["/storage-pools/default"]);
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
  const { config, profiles, devices } = things.get(`/instances/${id}`);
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
  things.get("/profiles/p").config.a = "edited";
  await open("o").resources.ensure(profile, [], signal);
  assert.equal(things.get("/profiles/p").config.a, "b");
  await assert.rejects(open("o2").resources.ensure(profile, [], signal), /was not made for this Provider/);
});
