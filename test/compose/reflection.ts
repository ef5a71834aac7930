import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { tryRun } from "../../libs/base/programs.js";
import { unless } from "../support/basics.js";
import { condaTool } from "../support/tools.js";
import type { Stack } from "./stack.js";

const grpcurl = await condaTool("grpcurl");

const PROVISIONER = "oakum.provisioner.v1.ProvisionerService";
/** Topology and the hub pass the provisioner's calls on. */
const EVERYWHERE = ["grpc.health.v1.Health", "oakum.system.v1.SystemService", PROVISIONER];
const CALLS = {
  topology: { service: "oakum.topology.v1.TopologyService", method: "ListClusters", amount: 1 },
  provisioner: { service: PROVISIONER, method: "ListMachines", amount: 3 },
  "node-agent": {
    service: "oakum.nodeagent.v1.NodeAgentService",
    method: "ListHosts",
    request: { labelSelector: "oakum/cluster=shop" },
    amount: 3,
    others: ["oakum.nodeagent.v1.HubService"],
  },
};

/** Expects the simulated example to have been applied. */
export function testReflection(stack: Stack) {
  // Together, as a refused grpcurl waits out its time limit.
  describe("reflection", { concurrency: true }, () => {
    for (const [name, { service, method, request = {}, amount, others = [] }] of Object.entries(CALLS)) {
      test(
        `grpcurl lists, describes and calls ${name} by reflection, but only with a certificate`,
        unless(grpcurl.obstacle),
        async () => {
          const address = stack.addressOf(name);
          const withTimeout = (seconds, ...args) =>
            tryRun([grpcurl.path, "-connect-timeout", seconds, "-cacert", "ca.crt", ...args], {
              cwd: stack.oakum.dataDir,
            });
          const asAdmin = (...args) => withTimeout("60", "-cert", "admin.crt", "-key", "admin.key", ...args);
          const output = async (...args) => {
            const { code, stdout, stderr } = await asAdmin(...args);
            assert.equal(code, 0, stderr);
            return stdout;
          };

          const listed = (await output(address, "list")).trim().split("\n");
          assert.deepEqual(listed, [...new Set([...EVERYWHERE, service, ...others])].sort());
          for (const each of listed) assert.match(await output(address, "describe", each), /rpc \w+/);
          assert.match(
            await output(address, "describe", service),
            new RegExp(`// Returns a page of \\w+\\.\n +rpc ${method} `),
          );
          const page = await output("-d", JSON.stringify(request), address, `${service}/${method}`);
          assert.equal(JSON.parse(page).items.length, amount);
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

          const anonymous = ["list", `${service}/${method}`].map((call) => withTimeout("3", address, call));
          for (const { code, stdout } of await Promise.all(anonymous))
            assert.deepEqual([code === 0, stdout], [false, ""]);
        },
      );
    }
  });
}
