// Checks of docker-compose.yml that need no running stack.
import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "../../libs/base/programs.js";
import { unless } from "../support/skip.js";
import { findCompose } from "./compose-command.js";
import { COMPOSE_FILE, HOSTS, mountsOf, readServices } from "./compose-file.js";

const compose = await findCompose();
const services = readServices();
const namesWhere = (matches) => Object.keys(services).filter((name) => matches(services[name], name));

/** Returns, for each service, the fields that the stack of plain processes relies on. */
function relevantFields(all) {
  return Object.keys(all)
    .sort()
    .map((name) => {
      const { command, environment, healthcheck, depends_on, build } = all[name];
      return {
        name,
        command: command ?? [],
        environment: environment ?? {},
        healthcheck: healthcheck?.test,
        dependencies: Object.keys(depends_on ?? {}).sort(),
        buildArgs: build?.args,
      };
    });
}

test("Compose accepts the file, and reads it as these tests do", unless(compose.obstacle), async () => {
  const env = { OAKUM_HUB_PORT: "1234" };
  const args = ["--file", COMPOSE_FILE, "--env-file", "/dev/null", "config", "--format", "json"];
  const config = JSON.parse(await run([...compose.argv, ...args], { env }));
  assert.deepEqual(relevantFields(config.services), relevantFields(readServices({ ...process.env, ...env })));
});

test("ports are published on loopback only, and only hosts have capabilities", () => {
  assert.deepEqual(
    namesWhere(({ ports = [] }) => ports.some((port) => !port.startsWith("127.0.0.1:"))),
    [],
  );
  assert.deepEqual(
    namesWhere((service) => service.privileged || service.network_mode),
    [],
  );
  assert.deepEqual(
    namesWhere(({ cap_drop, cap_add }) => cap_add || !cap_drop?.includes("ALL")),
    HOSTS,
  );
  for (const host of HOSTS) assert.deepEqual(services[host].cap_add, ["NET_ADMIN"]);
});

test("a host shares only the join tokens with the others, and a network only with the hub", () => {
  for (const host of HOSTS) {
    const mounts = mountsOf(services[host]).map(({ volume, readOnly }) => [volume, readOnly]);
    assert.deepEqual(mounts, [
      ["invitations", true],
      [host, false],
    ]);
    assert.equal(services[host].environment, undefined);
    assert.deepEqual(Object.keys(services[host].networks), ["hosts"]);
  }
  assert.deepEqual(
    namesWhere(({ networks }) => networks?.hosts),
    ["node-agent", ...HOSTS],
  );
});

test("each service either has a health check, or is one that another waits to see finish", () => {
  // `up --wait` treats the exit of any other service as a failure.
  const isAwaited = (name) =>
    Object.values(services).some(
      ({ depends_on }) => depends_on?.[name]?.condition === "service_completed_successfully",
    );
  assert.deepEqual(
    namesWhere(({ healthcheck }, name) => Boolean(healthcheck) === isAwaited(name)),
    [],
  );
});
