// What can be told from docker-compose.yml without starting it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { run } from "../../libs/base/programs.js";
import { unless } from "../support/basics.js";
import { findCompose } from "./compose-command.js";
import { COMPOSE_FILE, HOSTS, mountsOf, readServices } from "./compose-file.js";

const compose = await findCompose();
const services = readServices();
const namesWhere = (holds) => Object.keys(services).filter((name) => holds(services[name], name));

test("Compose accepts the file, and reads it as the process form does", unless(compose.obstacle), async () => {
  const env = { OAKUM_HUB_PORT: "1234" };
  const config = JSON.parse(
    await run([...compose.argv, "--file", COMPOSE_FILE, "--env-file", "/dev/null", "config", "--format", "json"], {
      env,
    }),
  );
  const essence = (all) =>
    Object.keys(all)
      .sort()
      .map((name) => {
        const { command, environment, healthcheck, depends_on, build } = all[name];
        return [
          name,
          command ?? [],
          environment ?? {},
          healthcheck?.test,
          Object.keys(depends_on ?? {}).sort(),
          build?.args,
        ];
      });
  assert.deepEqual(essence(config.services), essence(readServices({ ...process.env, ...env })));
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
    assert.deepEqual([services[host].environment, Object.keys(services[host].networks)], [undefined, ["hosts"]]);
  }
  assert.deepEqual(
    namesWhere(({ networks }) => networks?.hosts),
    ["node-agent", ...HOSTS],
  );
});

test("each service either has a health check, or is one that another waits to see finish", () => {
  // Otherwise `up --wait` takes its exit for a failure.
  const isAwaited = (name) =>
    Object.values(services).some(
      ({ depends_on }) => depends_on?.[name]?.condition === "service_completed_successfully",
    );
  assert.deepEqual(
    namesWhere(({ healthcheck }, name) => Boolean(healthcheck) === isAwaited(name)),
    [],
  );
});
