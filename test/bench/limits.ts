// How long it takes to refuse input that is past a limit, with the process's memory capped.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { EnrolmentServiceService } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { Connection } from "../../libs/rpc/client.js";
import { CLI } from "../support/commands.js";
import { profile } from "../support/manifests.js";
import {
  fleetOf,
  OVERSIZED_MANIFESTS,
  SENDABLE_OVERSIZED_MANIFESTS,
  unchecked,
} from "../support/oversized-manifests.js";
import { scratch } from "../support/scratch.js";
import { ThreeServices } from "../support/three-services.js";
import { result, secondsFor } from "./measures.js";

const MIB = 2 ** 20;
const MEMORY_CAP = `--data=${512 * MIB}`;
const generate = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const withFile = (bytes, name = "web") => profile({ files: { "/etc/a": { content: "x".repeat(bytes) } } }, name);
const withPorts = (count) => profile({ firewall: { allow: { a: { ports: generate(count, () => 1) } } } });
const aliasLevel = (index) => `a${index + 1}: &a${index + 1} [${generate(10, () => `*a${index}`)}]`;

/** Each entry has a function that makes a manifest, as costly to read as its size allows, and the expected refusal. */
const MANIFESTS = {
  "an apply of 17 MiB": [() => generate(34, (index) => withFile(MIB / 2, `p${index}`)).join("\n---\n"), /16 MiB/],
  "a resource of one long text": [() => withFile(15 * MIB), /1 MiB/],
  "a resource of many entries": [
    () =>
      profile({
        files: Object.fromEntries(generate(15_000, (index) => [`/etc/f${index}`, { content: "x".repeat(60) }])),
      }),
    /1 MiB/,
  ],
  "a resource of tiny values": [() => withPorts(7 * MIB), /limited to/],
  "the same in a list": [() => `[${withPorts(7 * MIB)}]`, /limited to/],
  "a resource of empty lines": [() => `kind: Cluster${"\n".repeat(15 * MIB)}spec: {}`, /limited to/],
  "deep nesting": [() => "[".repeat(15 * MIB), /depth of 64/],
  "an alias bomb": [() => ["a0: &a0 x", ...generate(30, aliasLevel)].join("\n"), /alias expansion/],
  ...Object.fromEntries(
    Object.entries(OVERSIZED_MANIFESTS).map(([name, { manifest, refusal }]) => [name, [manifest, refusal]]),
  ),
};

function applyOf(oakum, count, bytes) {
  const spec = { files: { "/etc/a": { content: "x".repeat(bytes) } } };
  const draft = (index) => kinds.hostProfile.complete({ metadata: { name: `p${index}` }, spec });
  const resources = generate(count, (index) => toResource({ kind: kinds.hostProfile, resource: draft(index) }));
  return oakum.api.apply({ resources, matchGenerations: false });
}

function enrolWith({ addresses, credentials: { ca } }, token) {
  const connection = new Connection(addresses.public, { ca });
  return connection
    .stub(EnrolmentServiceService)
    .enrol({ token, publicKey: Buffer.alloc(0) })
    .finally(() => connection.close());
}

/** Each entry has a function that makes a call to the API, and the expected refusal. */
const CALLS = {
  ...Object.fromEntries(
    SENDABLE_OVERSIZED_MANIFESTS.map(([name, { manifest, refusal }]) => {
      const resources = unchecked(manifest());
      return [`a plan of ${name}`, [(oakum) => oakum.api.plan({ resources }), refusal]];
    }),
  ),
  "a plan of 10,000 machines": [(oakum) => oakum.api.plan({ resources: unchecked(fleetOf(10, 1_000)) }), /one plan/],
  "a call with a resource of 2 MiB": [(oakum) => applyOf(oakum, 1, 2 * MIB), /1 MiB/],
  "a call with an apply of 30 MiB": [(oakum) => applyOf(oakum, 60, MIB / 2), /16 MiB/],
  "a call of 40 MiB": [(oakum) => applyOf(oakum, 80, MIB / 2), /larger than max/],
  "a public call of 1 MiB": [(oakum) => enrolWith(oakum, "x".repeat(MIB)), /larger than max/],
};

export async function limitsBench() {
  const path = join(scratch(), "input.yaml");
  const oakum = new ThreeServices();
  const times = [];

  async function time(name, refuse) {
    times.push([name, await secondsFor(refuse)]);
    console.error(`${name}: ${times.at(-1)[1].toFixed(2)} s`);
  }

  for (const [name, [make, refusal]] of Object.entries(MANIFESTS)) {
    writeFileSync(path, make());
    await time(name, async () => {
      const { stderr } = await tryRun([
        "prlimit",
        MEMORY_CAP,
        process.execPath,
        CLI,
        "validate",
        "--partial",
        "-f",
        path,
      ]);
      assert.match(stderr.slice(0, 2_000), refusal, name);
    });
  }

  try {
    await oakum.start(["topology", "node-agent"]);
    for (const { pid } of Object.values(oakum.servers)) await run(["prlimit", MEMORY_CAP, `--pid=${pid}`]);
    for (const [name, [call, refusal]] of Object.entries(CALLS)) {
      await time(name, () => assert.rejects(call(oakum), refusal));
    }
  } finally {
    await oakum.stop();
  }

  const [[slowest, seconds]] = times.sort((a, b) => b[1] - a[1]);
  return [result("refusal-s", seconds, "s", `the slowest of ${times.length}: ${slowest}`)];
}
