// A second try of `kubeadm init` resets an etcd that a power cut has left empty, and no other.
import assert from "node:assert/strict";
import { existsSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { resetEmptyEtcd } from "../../services/node-agent/agent/kubernetes/kubeadm/empty-etcd.js";
import { eventually } from "../support/eventually.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle, PATIENCE_MS } from "./loopback-control-plane.js";

const LOG_HEADER_BYTES = 80;

describe("a real etcd after a power cut", unless(obstacle), () => {
  const test = sequentialTests();
  const plane = new LoopbackControlPlane();
  const dataDir = join(plane.folder, "data-a");
  const manifest = join(plane.folder, "manifests/etcd.yaml");
  let member;

  async function resetAndStart() {
    await resetEmptyEtcd({ places: plane.placesOf(), signal: plane.signal });
    assert.ok(existsSync(manifest));
    plane.startMember(member);
    await eventually(() => plane.etcdctl("endpoint", "health"), PATIENCE_MS);
  }

  before(async () => {
    await plane.startEtcd(["a"]);
    [member] = plane.members;
    writeFileSync(manifest, JSON.stringify({ spec: { containers: [{ command: ["etcd", ...member.flags] }] } }));
  });
  after(() => plane.stop());

  test("an etcd that has recorded something keeps its data", async () => {
    await plane.etcdctl("put", "key", "kept");
    await plane.kill(member.process);
    await resetAndStart();
    assert.equal((await plane.etcdctl("get", "key", "--print-value-only")).trim(), "kept");
  });

  test("an etcd whose log has no entry has no members, and works once it is reset", async () => {
    await plane.kill(member.process);

    // The log is cut after its header and padded with zeroes, as etcd allocates it in advance.
    const log = join(dataDir, "member/wal/0000000000000000-0000000000000000.wal");
    truncateSync(log, LOG_HEADER_BYTES);
    truncateSync(log, 64_000_000);
    rmSync(join(dataDir, "member/snap/db"));

    member.log = "";
    plane.startMember(member);
    await eventually(() => assert.match(member.log, /peers: \[\], term: 0, commit: 0/), PATIENCE_MS);
    await plane.kill(member.process);
    await resetAndStart();
  });
});
