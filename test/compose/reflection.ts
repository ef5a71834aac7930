import assert from "node:assert/strict";

import { tryRun } from "../../libs/base/programs.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";
import type { Stack } from "./stack.js";

const grpcurl = await condaTool("grpcurl");

const PROVISIONER = "oakum.provisioner.v1.ProvisionerService";
/** Topology and the hub pass the provisioner's calls on. */
const COMMON_SERVICES = ["grpc.health.v1.Health", "oakum.system.v1.SystemService", PROVISIONER];
const CALLS = {
  topology: { service: "oakum.topology.v1.TopologyService", method: "ListClusters", itemCount: 1 },
  provisioner: { service: PROVISIONER, method: "ListMachines", itemCount: 3 },
  "node-agent": {
    service: "oakum.nodeagent.v1.NodeAgentService",
    method: "ListHosts",
    request: { labelSelector: "oakum/cluster=shop" },
    itemCount: 3,
    others: ["oakum.nodeagent.v1.HubService"],
  },
};

/** Returns functions that run grpcurl in the folder with the admin's certificate. */
function grpcurlIn(cwd) {
  const withTimeout = (seconds, args) =>
    tryRun([grpcurl.path, "-connect-timeout", seconds, "-cacert", "ca.crt", ...args], { cwd });
  const anonymous = (...args) => withTimeout("3", args);
  const asAdmin = (...args) => withTimeout("60", ["-cert", "admin.crt", "-key", "admin.key", ...args]);

  async function output(...args) {
    const { code, stdout, stderr } = await asAdmin(...args);
    assert.equal(code, 0, stderr);
    return stdout;
  }
  return { anonymous, asAdmin, output };
}

async function checkReflection(stack, name, { service, method, request = {}, itemCount, others = [] }) {
  const address = stack.addressOf(name);
  const { anonymous, asAdmin, output } = grpcurlIn(stack.oakum.dataDir);

  // Services are listed and described, with their comments.
  const listed = (await output(address, "list")).trim().split("\n");
  assert.deepEqual(listed, [...new Set([...COMMON_SERVICES, service, ...others])].sort());
  for (const each of listed) assert.match(await output(address, "describe", each), /rpc \w+/);
  assert.match(
    await output(address, "describe", service),
    new RegExp(`// Returns a page of \\w+\\.\n +rpc ${method} `),
  );

  // Reads work.
  const page = await output("-d", JSON.stringify(request), address, `${service}/${method}`);
  assert.equal(JSON.parse(page).items.length, itemCount);
  assert.equal(JSON.parse(await output(address, "grpc.health.v1.Health/Check")).status, "SERVING");

  // A write works, and the details of a refusal can be decoded.
  function applyArgs(spec) {
    const body = JSON.stringify({ resources: [{ provider: { metadata: { name }, spec } }] });
    return ["-d", body, address, "oakum.system.v1.SystemService/Apply"];
  }
  const { results } = JSON.parse(await output(...applyArgs({ type: "simulated" })));
  assert.equal(results[0].outcome, "OUTCOME_CREATED");
  const refusal = await asAdmin(...applyArgs({}));
  assert.match(refusal.stderr, /InvalidArgument.*google\.rpc\.BadRequest.*resources\[0\]\.spec\.type/s);

  // A caller without a certificate gets nothing.
  const attempts = await Promise.all([anonymous(address, "list"), anonymous(address, `${service}/${method}`)]);
  for (const { code, stdout } of attempts) {
    assert.notEqual(code, 0);
    assert.equal(stdout, "");
  }
}

/**
 * Checks reflection on each of the three services, in subtests of `t`. The simulated example must have been applied.
 */
export function testReflection(t, stack: Stack) {
  const needsGrpcurl = unless(grpcurl.obstacle);
  // The checks start together, because each refused grpcurl waits out its time limit.
  return t.test("each service", { concurrency: true }, async (group) => {
    const subtests = Object.entries(CALLS).map(([name, call]) =>
      group.test(name, needsGrpcurl, () => checkReflection(stack, name, call)),
    );
    await Promise.all(subtests);
  });
}
