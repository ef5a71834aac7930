// Reads docker-compose.yml.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { parse } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { eventually } from "../support/eventually.js";

export const COMPOSE_FILE = packageFile("docker-compose.yml");
export const SERVICES = ["topology", "provisioner", "node-agent"];

const text = readFileSync(COMPOSE_FILE, "utf8");

/** Returns the file's services, with its variables filled in as Compose does. */
export function readServices(variables = {}) {
  const filled = text.replace(/\$\{(\w+):-([^}]*)\}/g, (_, name, fallback) => variables[name] || fallback);
  return parse(filled, { merge: true }).services;
}

/** The names of the services that act as managed hosts. */
export const HOSTS = Object.entries(readServices()).flatMap(([name, { build }]) =>
  build?.target === "host" ? name : [],
);

export const mountsOf = ({ volumes = [] }) =>
  volumes
    .map((mount) => mount.split(":"))
    .map(([volume, target, mode]) => ({ volume, target, readOnly: mode === "ro" }));

/** Resolves to a free port for each of the file's port variables. */
export async function freePorts() {
  // The ports lie below the range of outgoing connections, so that no connection can take a port while its service is
  // down.
  let candidate = 20_000 + (process.pid % 1_000) * 10;
  const ports = {};
  for (const name of new Set(text.match(/\bOAKUM_\w+_PORT\b/g))) {
    await eventually(async () => {
      const server = createServer().listen(++candidate, "127.0.0.1");
      await once(server, "listening");
      await once(server.close(), "close");
    });
    ports[name] = String(candidate);
  }
  return ports;
}

/** Returns the address at which this machine reaches a service's first published port. */
export function publishedAddress(service) {
  const [host, port] = service.ports[0].split(":");
  assert.equal(host, "127.0.0.1");
  return `${host}:${port}`;
}
