// A snapshot is taken from a real etcd on loopback, and restored into it. This etcd is too old to have etcdutl, or to
// raise the revision in a restore, so the fallbacks are what is tested.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { SnapshotTask } from "../../libs/api/index.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { SnapshotCheck } from "../../libs/model/kubernetes/snapshot-check.js";
import { readSnapshot } from "../../services/node-agent/agent/kubernetes/backups/etcd-snapshot.js";
import { MemberData } from "../../services/node-agent/agent/kubernetes/backups/member-data.js";
import { restoreWith } from "../../services/node-agent/agent/kubernetes/backups/restore-tool.js";
import { callJson } from "../../services/node-agent/agent/kubernetes/clients/json-client.js";
import { eventually } from "../support/eventually.js";
import { freePort } from "../support/ports.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";

const etcd = await condaTool("etcd", "etcd=3.4.16");

/** Makes a self-signed certificate, which serves as the CA, the server's and the client's. */
async function makeCertificate(keyFile, certFile) {
  const newKey = ["-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];
  const names = ["-subj", "/CN=etcd", "-addext", "subjectAltName=IP:127.0.0.1"];
  await run(["openssl", "req", "-x509", ...newKey, ...names, "-keyout", keyFile, "-out", certFile]);
  const certificate = readFileSync(certFile, "utf8");
  return { key: readFileSync(keyFile, "utf8"), certificate, ca: certificate };
}

/** Prepares an etcd of one member. It runs only during `withEtcd(work)`, and `kv` calls it about one fixed key. */
async function prepareEtcd(signal) {
  const folder = scratch();
  const dataDir = join(folder, "data");
  const keyFile = join(folder, "key");
  const certFile = join(folder, "crt");
  const credentials = await makeCertificate(keyFile, certFile);
  const url = `https://127.0.0.1:${await freePort()}`;
  const peerUrl = `http://127.0.0.1:${await freePort()}`;
  const flags = [
    "--name=a",
    `--data-dir=${dataDir}`,
    "--heartbeat-interval=10",
    "--election-timeout=100",
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--cert-file=${certFile}`,
    `--key-file=${keyFile}`,
    `--trusted-ca-file=${certFile}`,
    "--client-cert-auth",
  ];

  async function kv(method, body) {
    const reply = await callJson(`${url}/v3/kv/${method}`, credentials, { body: { key: btoa("k"), ...body }, signal });
    assert.ok(reply.ok, reply.body.message);
    return reply.body;
  }

  async function withEtcd(work) {
    const child = spawn(etcd.path, flags, { stdio: "ignore" });
    const exited = once(child, "exit");
    try {
      await eventually(() => kv("range"), 60_000);
      return await work();
    } finally {
      child.kill("SIGKILL");
      await exited;
    }
  }
  return { dataDir, url, peerUrl, credentials, kv, withEtcd };
}

test("a snapshot is read, restored beside the data, swapped in and swapped back", unless(etcd.obstacle), async (t) => {
  const signal = AbortSignal.timeout(300_000);
  const { dataDir, url, peerUrl, credentials, kv, withEtcd } = await prepareEtcd(signal);
  const readValue = async () => atob((await kv("range")).kvs[0].value);

  // The snapshot is taken between two writes.
  const pieces = [];
  const valueInSnapshot = "x".repeat(700_000);
  await withEtcd(async () => {
    await kv("put", { value: btoa(valueInSnapshot) });
    for await (const piece of readSnapshot(url, credentials, signal)) pieces.push(piece);
    await kv("put", { value: btoa("after") });
  });
  const check = new SnapshotCheck();
  for (const piece of pieces) check.add(piece);
  assert.equal(check.finish().size, Buffer.concat(pieces).length);

  const missingTool = t.mock.fn(async () => ({ ok: false, output: "" }));
  const etcdctl = t.mock.fn(async (args) => {
    const { code, stderr } = await tryRun([join(dirname(etcd.path), "etcdctl"), ...args]);
    return { ok: code === 0, output: stderr };
  });
  const task = SnapshotTask.fromPartial({ restoreId: "ab", members: { a: peerUrl }, revisionBump: 1_000 });
  const data = new MemberData(dataDir, task.restoreId);
  const prepare = (content, tools) =>
    data.prepare(async (side) => {
      await writeFile(join(side, "snapshot"), content);
      return restoreWith(tools, join(side, "snapshot"), side, "a", task);
    });

  // A restore that fails leaves nothing behind.
  await assert.rejects(prepare(pieces, [missingTool]), /has no tool that restores a snapshot; install etcdutl/);
  await assert.rejects(prepare(pieces.slice(0, -1), [etcdctl]), /cannot restore the snapshot: .*missing hash/);
  assert.deepEqual(readdirSync(data.side), []);

  // A restore is safe to repeat. This etcdctl refuses to raise the revision, and is then run without that flag.
  etcdctl.mock.resetCalls();
  for (let repeat = 0; repeat < 2; repeat++) await prepare(pieces, [missingTool, etcdctl]);
  assert.deepEqual(
    etcdctl.mock.calls.map((call) => call.arguments[0].includes("--bump-revision=1000")),
    [true, false],
  );

  for (let repeat = 0; repeat < 2; repeat++) await data.swap();
  assert.ok((await withEtcd(readValue)) === valueInSnapshot, "the value is not the snapshot's");

  for (let repeat = 0; repeat < 2; repeat++) await data.swapBack();
  await data.clearAway();
  assert.equal(await withEtcd(readValue), "after");
  assert.deepEqual(readdirSync(dataDir), ["member"]);
});
