import assert from "node:assert/strict";
import { test } from "node:test";
import { DescribeInstallationResponse, Host } from "../../../libs/api/index.js";
import { checkInstallation, checkProject } from "./findings.js";

const NOW_MS = Date.UTC(2030, 0, 1);
const inDays = (days) => new Date(NOW_MS + days * 86_400_000);

const replica = (service) => ({
  service,
  address: "a:1",
  alive: true,
  leading: true,
  release: "1.0.0",
  masterKeyIds: ["k"],
});
const otherServices = [replica("provisioner"), replica("node-agent")];
const withTopology = (...changes) => ({
  replicas: [...otherServices, ...changes.map((change) => ({ ...replica("topology"), ...change }))],
});

const ca = { name: "root", expiresAt: inDays(1000) };
const healthy = {
  time: new Date(NOW_MS),
  caller: { metadata: { name: "ann" }, spec: { installationAdmin: true }, status: { issuer: "root" } },
  authorities: [ca],
  masterKeyId: "k",
  status: { lastBackupAt: inDays(-1) },
  ...withTopology({}),
};

const cases = [
  ["finds nothing wrong with a healthy installation", {}, []],
  [
    "warns of an identity that expires soon",
    { caller: { ...healthy.caller, spec: { expiresAt: inDays(29) } } },
    ["identity warning"],
  ],
  ["warns of a clock that is a minute off", { time: new Date(NOW_MS - 60_000) }, ["clock warning"]],
  ["fails if no replica of a service is alive", withTopology({ alive: false }), ["topology failed"]],
  ["warns if no replica leads", withTopology({ leading: false }), ["topology warning"]],
  ["warns of a replica that is down", withTopology({}, { address: "b:1", alive: false }), ["topology warning"]],
  ["ignores a dead replica whose address is served again", withTopology({}, { alive: false }), []],
  ["warns of mixed releases", withTopology({ release: "0.9.0" }), ["release warning"]],
  ["warns of a Node.js that is past its end of life", { nodeVersion: "24.16.0" }, ["Node.js warning"]],
  ["fails if a replica lacks the master key", withTopology({ masterKeyIds: ["old"] }), ["master key failed"]],
  ["warns of a CA that expires soon", { authorities: [{ ...ca, expiresAt: inDays(29) }] }, ["CA warning"]],
  [
    "warns during a rotation of the CA",
    { authorities: [ca, { ...ca, name: "new" }] },
    ["identity warning", "CA warning"],
  ],
  ["warns if there has never been a backup", { status: {} }, ["backup warning"]],
  ["warns if the last backup is over a week old", { status: { lastBackupAt: inDays(-8) } }, ["backup warning"]],
  ["fails while oakum is paused after a restore", { status: { restore: { paused: true } } }, ["backup failed"]],
];
for (const [name, change, want] of cases) {
  test(name, () => {
    const installation = DescribeInstallationResponse.fromPartial({ ...healthy, ...change });
    const problems = checkInstallation(installation, "1.0.0", NOW_MS).filter(({ result }) => result !== "ok");
    assert.deepEqual(
      problems.map(({ check, result }) => `${check} ${result}`),
      want,
    );
  });
}

test("names the hosts whose agents run on a Node.js that is past its end of life", () => {
  const host = (name, nodeVersion) => Host.fromPartial({ metadata: { name }, status: { facts: { nodeVersion } } });
  const problemsOf = (...hosts) => checkProject([], hosts, NOW_MS).filter(({ result }) => result !== "ok");
  assert.deepEqual(problemsOf(host("new", "30.0.0")), []);
  assert.match(problemsOf(host("new", "30.0.0"), host("old", "20.20.2"))[0].message, /^old: it gets no security fixes/);
});
