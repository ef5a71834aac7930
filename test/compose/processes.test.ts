// Runs docker-compose.yml's own commands and environment as plain processes, with real hosts behind them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { parse } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { edited, eventually, example, simulatedExample, unless } from "../support/basics.js";
import { hostScratch, pageOf, realHosts, withRealHosts } from "../support/hosts.js";
import { Oakum, runCli, startServer } from "../support/oakum.js";
import { startPostgres } from "../support/postgres.js";
import { condaTool } from "../support/tools.js";

const file = packageFile("docker-compose.yml");
const { services } = parse(readFileSync(file, "utf8"), { merge: true });
const [grpcurl, compose, real] = [await condaTool("grpcurl"), await condaTool("docker-compose"), await withRealHosts()];
const oakum = new Oakum(join(hostScratch(), "data"));
const running = {};
const ports = new Map();
let postgres;

/** Turns container names, ports and volumes into their stand-ins on this machine. */
function localise(text) {
  return text
    .replace(/\$\{\w+:-(\w+)\}/, "$1")
    .replace("postgres:5432", `127.0.0.1:${postgres.port}`)
    .replace("/var/lib/oakum", oakum.dataDir)
    .replace(/^[\d.]+:(\d+)$/, (_, port) => `127.0.0.1:${ports.get(port)}`);
}

function launchOf(name) {
  const { command, environment } = services[name];
  const args = command.map((arg, index) =>
    command[index - 1] === "--advertise" && arg === name ? "127.0.0.1" : localise(arg),
  );
  return [args, Object.fromEntries(Object.entries(environment).map(([key, value]) => [key, localise(value)]))];
}

before(async () => {
  postgres = await startPostgres();
  await postgres.newDatabase("oakum");
  // Below the range that outgoing connections use, so that none can take a port while its service is down.
  let candidate = 20_000 + (process.pid % 10_000);
  for (const mapping of Object.values(services).flatMap((service) => service.ports ?? [])) {
    await eventually(async () => {
      const server = createServer().listen(++candidate, "127.0.0.1");
      await once(server, "listening");
      await once(server.close(), "close");
    });
    ports.set(mapping.split(":").at(-1), candidate);
  }
  const [args, env] = launchOf("init");
  assert.equal((await runCli(args, { env })).code, 0);
  for (const name of ["topology", "provisioner", "node-agent"]) running[name] = await startServer(...launchOf(name));
});
after(async () => {
  const codes = await Promise.all(Object.values(running).map((server) => server.stop()));
  await postgres.stop();
  assert.deepEqual(codes, [0, 0, 0]);
});

test("Compose accepts the file", unless(compose.obstacle), async () => {
  const names = await run([compose.path, "--file", file, "config", "--services"]);
  assert.deepEqual(names.trim().split("\n").sort(), ["init", "node-agent", "postgres", "provisioner", "topology"]);
});

test("three processes bring up a real host", real, async () => {
  await oakum.converge(edited(example, "replicas: 3", "replicas: 1"), "9m");
  assert.equal(await pageOf((await realHosts(oakum))[0]), "Managed by oakum\n");
  await oakum.deleteCluster("shop");
  for (const target of ["clusterclass web", "provider lab"]) await oakum.ok(["delete", ...target.split(" "), "--yes"]);
});

test("with the provisioner down, topology says so and goes on when it is back", async () => {
  await running.provisioner.stop("SIGKILL");
  await oakum.ok(["apply", "-f", "-"], simulatedExample);
  await eventually(async () => assert.match((await oakum.ok(["status"])).stdout, /ServiceFailed: cannot reach/));
  running.provisioner = await startServer(...launchOf("provisioner"));
  await oakum.converge(simulatedExample);
  assert.equal(await oakum.zones(), "abc");
});

const CALLS = {
  topology: ["oakum.topology.v1.TopologyService", "ListClusters", 1],
  provisioner: ["oakum.provisioner.v1.ProvisionerService", "ListMachines", 3],
  "node-agent": ["oakum.nodeagent.v1.NodeAgentService", "ListHosts", 3],
};
for (const [name, [service, method, amount]] of Object.entries(CALLS)) {
  test(
    `grpcurl lists, describes and calls ${name} by reflection, but only with a certificate`,
    unless(grpcurl.obstacle),
    async () => {
      const { address } = running[name];
      const anonymous = (...args) =>
        tryRun([grpcurl.path, "-connect-timeout", "3", "-cacert", "ca.crt", ...args], { cwd: oakum.dataDir });
      const asAdmin = (...args) => anonymous("-cert", "admin.crt", "-key", "admin.key", ...args);
      const output = async (...args) => {
        const { code, stdout, stderr } = await asAdmin(...args);
        assert.equal(code, 0, stderr);
        return stdout;
      };

      const listed = (await output(address, "list")).trim().split("\n");
      const hub = name === "node-agent" ? ["oakum.nodeagent.v1.HubService"] : [];
      assert.deepEqual(listed, ["grpc.health.v1.Health", "oakum.system.v1.SystemService", service, ...hub].sort());
      for (const each of listed) assert.match(await output(address, "describe", each), /rpc \w+/);
      assert.match(
        await output(address, "describe", service),
        new RegExp(`// Returns a page of \\w+\\.\n +rpc ${method} `),
      );
      assert.equal(JSON.parse(await output(address, `${service}/${method}`)).items.length, amount);
      assert.equal(JSON.parse(await output(address, "grpc.health.v1.Health/Check")).status, "SERVING");

      const apply = (spec) => [
        "-d",
        JSON.stringify({ resources: [{ provider: { metadata: { name }, spec } }] }),
        address,
        "oakum.system.v1.SystemService/Apply",
      ];
      assert.equal(JSON.parse(await output(...apply({ type: "simulated" }))).results[0].outcome, "OUTCOME_CREATED");
      assert.match(
        (await asAdmin(...apply({}))).stderr,
        /InvalidArgument.*google\.rpc\.BadRequest.*resources\[0\]\.spec\.type/s,
      );

      for (const request of ["list", `${service}/${method}`]) {
        const { code, stdout } = await anonymous(address, request);
        assert.deepEqual([code === 0, stdout], [false, ""]);
      }
    },
  );
}
