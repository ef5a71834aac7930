// Debian's docker-registry on loopback, and a minimal client that pushes images to it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { request } from "undici";
import { run } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { registryProgram } from "./binaries.js";

const MEDIA = "application/vnd.oci.image";

export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** Serves the images in `folder`. `more` is added to the registry's configuration. */
export async function startRegistry(folder, more = {}) {
  const port = await freePort();
  const path = join(scratch(), "registry.yaml");
  const config = {
    version: "0.1",
    log: { level: "error", accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: folder } },
    ...more,
    http: { addr: `127.0.0.1:${port}`, ...more.http },
  };
  writeFileSync(path, JSON.stringify(config));

  const argv = ["--pdeathsig=KILL", await registryProgram(), "serve", path];
  const child = spawn("setpriv", argv, { stdio: "ignore" });
  const url = `http://127.0.0.1:${port}`;
  const exited = once(child, "exit");
  await eventually(async () => (await request(`${url}/v2/`)).body.dump());

  async function stop() {
    child.kill();
    await exited;
  }
  return { url, port, stop };
}

/** Resolves to the paths of a new key and of its self-signed certificate, which is valid for an IP address. */
export async function selfSigned(address) {
  const key = join(scratch(), "key.pem");
  const certificate = join(scratch(), "certificate.pem");
  const names = ["-subj", "/CN=registry", "-addext", `subjectAltName=IP:${address}`];
  await run([
    "openssl",
    "req",
    "-x509",
    "-nodes",
    "-newkey",
    "rsa:2048",
    ...names,
    "-keyout",
    key,
    "-out",
    certificate,
  ]);
  return { key, certificate };
}

/** Resolves to the settings of a registry that wants TLS and a password, and to the certificate to trust for it. */
export async function loginSettings(username, password, address) {
  const tls = await selfSigned(address);
  const path = join(scratch(), "htpasswd");
  const hash = await run(["perl", "-e", "print crypt(<STDIN>, '$2b$04$abcdefghijklmnopqrstuu')"], { input: password });
  writeFileSync(path, `${username}:${hash}\n`);
  const settings = { http: { tls }, auth: { htpasswd: { realm: "lab", path } } };
  return { ca: readFileSync(tls.certificate, "utf8"), settings };
}

async function send(url, method, body, headers) {
  const answer = await request(url, { method, body, headers });
  const text = await answer.body.text();
  assert.ok(answer.statusCode < 300, `${method} ${url}: ${answer.statusCode} ${text}`);
  return answer.headers;
}

async function pushBlob(url, repository, bytes) {
  const digest = `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
  const { location } = await send(`${url}/v2/${repository}/blobs/uploads/`, "POST");
  await send(`${location}&digest=${digest}`, "PUT", bytes);
  return { digest, size: bytes.length };
}

/**
 * Pushes an image. `name` has no registry, and `layers` are paths of tar files, which stay uncompressed to save time.
 */
export async function pushImage(url, name, layers, settings) {
  const [repository, tag] = name.split(":");
  const pushed = [];
  for (const path of layers) pushed.push(await pushBlob(url, repository, readFileSync(path)));
  const config = {
    architecture: ARCHITECTURE,
    os: "linux",
    config: settings,
    rootfs: { type: "layers", diff_ids: pushed.map(({ digest }) => digest) },
  };

  const manifest = {
    schemaVersion: 2,
    mediaType: `${MEDIA}.manifest.v1+json`,
    config: {
      mediaType: `${MEDIA}.config.v1+json`,
      ...(await pushBlob(url, repository, Buffer.from(JSON.stringify(config)))),
    },
    layers: pushed.map((layer) => ({ mediaType: `${MEDIA}.layer.v1.tar`, ...layer })),
  };
  const headers = { "content-type": manifest.mediaType };
  await send(`${url}/v2/${repository}/manifests/${tag}`, "PUT", JSON.stringify(manifest), headers);
}
