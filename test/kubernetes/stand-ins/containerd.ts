// The little of the Container Runtime Interface that kubeadm asks for.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http2";
import { dirname } from "node:path";
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { podNetwork } from "./cni.js";
import { isPulled, pull } from "./images.js";
import { RUNTIME_SETTINGS, RUNTIME_SOCKET } from "./places.js";
import { listSandboxes, removeSandbox } from "./sandboxes.js";

const CONFIG = "/etc/containerd/config.toml";
const [UNKNOWN, UNIMPLEMENTED] = [2, 12];

const config = existsSync(CONFIG) ? readFileSync(CONFIG, "utf8") : "";
const setting = (key) => new RegExp(`^\\s*"?${key}"?\\s*=\\s*["'](.*)["']`, "m").exec(config)?.[1];
const settings = {
  version: process.argv[2],
  sandboxImage: setting("sandbox_image") ?? "registry.k8s.io/pause:3.6",
  cniFolder: setting("bin_dir") ?? "/opt/cni/bin",
};

/** A message from `[number, value]` pairs, where a value is text, a number or more pairs. */
function encode(fields) {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) {
    if (typeof value === "number") writer.tag(number, WireType.Varint).uint32(value);
    else writer.tag(number, WireType.LengthDelimited).bytes(Array.isArray(value) ? encode(value) : Buffer.from(value));
  }
  return writer.finish();
}
const message = (...values) => values.map((value, at) => [at + 1, value]);

function firstField(bytes) {
  const reader = new BinaryReader(bytes);
  reader.tag();
  return Buffer.from(reader.bytes());
}
const imageIn = (request) => firstField(firstField(request)).toString();

async function remove(request) {
  const sandbox = listSandboxes().find(({ id }) => id === firstField(request).toString());
  if (sandbox) await removeSandbox(sandbox);
  return [];
}

const METHODS = {
  Version: () => message("0.1.0", "containerd", settings.version, "v1"),
  Status() {
    const conditions = [message("RuntimeReady", 1), message("NetworkReady", podNetwork() ? 1 : 0)];
    return message(
      conditions.map((condition) => [1, condition]),
      message("config", JSON.stringify(settings)),
    );
  },
  ImageFsInfo: () => [],
  ImageStatus(request) {
    const image = imageIn(request);
    return isPulled(image) ? message(message(image, image, image, 1)) : [];
  },
  PullImage(request) {
    pull(imageIn(request));
    return message(imageIn(request));
  },
  ListPodSandbox: () =>
    listSandboxes().map(({ id, name, uid, namespace }) => [1, message(id, message(name, uid, namespace))]),
  StopPodSandbox: remove,
  RemovePodSandbox: remove,
};

async function answer(stream, headers) {
  const method = METHODS[headers[":path"].split("/").at(-1)];
  const head = { ":status": 200, "content-type": "application/grpc" };
  const chunks = [];
  await new Promise((resolve) => stream.on("data", (chunk) => chunks.push(chunk)).on("end", resolve));
  try {
    if (!method) return stream.respond({ ...head, "grpc-status": UNIMPLEMENTED }, { endStream: true });
    const body = encode(await method(Buffer.concat(chunks).subarray(5)));
    const frame = Buffer.concat([Buffer.alloc(5), body]);
    frame.writeUInt32BE(body.length, 1);
    stream.respond(head, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0 })).end(frame);
  } catch (error) {
    const failure = { "grpc-status": UNKNOWN, "grpc-message": encodeURIComponent(error.message) };
    if (!stream.destroyed) stream.respond({ ...head, ...failure }, { endStream: true });
  }
}

mkdirSync(dirname(RUNTIME_SOCKET), { recursive: true });
rmSync(RUNTIME_SOCKET, { force: true });
writeFileSync(RUNTIME_SETTINGS, JSON.stringify(settings));
createServer()
  .on("stream", (stream, headers) => void answer(stream.on("error", console.error), headers))
  .listen(RUNTIME_SOCKET);
process.on("SIGTERM", () => {
  rmSync(RUNTIME_SOCKET, { force: true });
  process.exit();
});
