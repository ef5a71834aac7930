// Three members of a real etcd are filled up, and the agent reports on them and makes room.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { parse } from "yaml";
import { NodeAction } from "../../libs/api/index.js";
import { DOES_NOT_FIT } from "../../libs/model/kubernetes/etcd-space.js";
import { etcdAt } from "../../services/node-agent/agent/kubernetes/clients/places.js";
import { realNode } from "../../services/node-agent/agent/kubernetes/real-node.js";
import { readEtcdReport } from "../../services/node-agent/agent/kubernetes/status/etcd-report.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { eventually } from "../support/eventually.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { LoopbackControlPlane, obstacle, PATIENCE_MS } from "./loopback-control-plane.js";

const QUOTA_BYTES = 8 * 1024 ** 2;
const VALUE = btoa("x".repeat(100_000));

describe("a real etcd with an alarm", unless(obstacle), () => {
  const test = sequentialTests();
  const plane = new LoopbackControlPlane();
  const { members, signal } = plane;
  let etcd;
  let written = 0;

  const retry = (check) => eventually(check, PATIENCE_MS);
  const report = (member) => readEtcdReport(plane.placesOf(member), signal);
  const recover = () => plane.operate(NodeAction.RECOVER_ETCD);
  const alarms = async () => [...new Set((await etcd.status(signal)).alarms.map(({ type }) => type))].sort();

  const put = (key) => plane.callEtcd("kv/put", { key: btoa(key), value: VALUE });

  async function putUntilRefused(keyOf) {
    while (true) await put(keyOf(written++));
  }

  /** Writes until etcd raises its alarm. `keyOf` turns the number of a write into its key. */
  function fillEtcd(keyOf) {
    return retry(async () => {
      await assert.rejects(putUntilRefused(keyOf), /database space exceeded/);
      assert.deepEqual(await alarms(), ["NOSPACE"]);
    });
  }

  /** Returns each defragmentation in the members' own logs, oldest first. */
  function defragmentations() {
    const timesOf = ({ log }, message) =>
      log
        .split("\n")
        .filter((line) => line.includes(`"msg":"${message}"`))
        .map((line) => JSON.parse(line).ts);
    return members
      .flatMap((member) => {
        const ends = timesOf(member, "finished defragmenting directory");
        return timesOf(member, "defragmenting").map((start, index) => ({ name: member.name, start, end: ends[index] }));
      })
      .sort((a, b) => (a.start < b.start ? -1 : 1));
  }

  before(async () => {
    // A long election timeout keeps the leader where it is on a busy machine.
    await plane.startEtcd(["a", "b", "c"], { "quota-backend-bytes": QUOTA_BYTES, "election-timeout": 3_000 });
    etcd = await etcdAt(plane.placesOf());
  });
  after(() => plane.stop());

  test("without an alarm there is no report, and a recovery touches nothing", async () => {
    await recover();
    assert.equal(await report(), undefined);
    assert.deepEqual(defragmentations(), []);
  });

  test("a full etcd is reported with sizes and quotas, and its members count as healthy", async () => {
    await fillEtcd(() => "rewritten");
    await retry(async () => {
      const { alarms: raised, members: usages } = await report();
      assert.ok(raised.length > 0 && raised.every(({ type, member }) => type === "NOSPACE" && /^[abc]$/.test(member)));
      assert.deepEqual(
        usages.map((usage) => [usage.name, usage.healthy, usage.quotaBytes, usage.sizeBytes > QUOTA_BYTES / 2]).sort(),
        ["a", "b", "c"].map((name) => [name, true, QUOTA_BYTES, true]),
      );
      assert.ok((await etcd.members(signal)).every(({ healthy }) => healthy));
    });
  });

  test("the host's status has the report, though no API server answers", async (t) => {
    copyFileSync(join(plane.folder, "super-admin.conf"), join(plane.folder, "kubelet.conf"));
    const system = await simulatedSystem("control");
    const node = realNode(plane.placesOf(), system, new StateFolder(plane.folder));
    const following = new AbortController();
    t.after(() => following.abort());
    node.onChange(() => undefined, following.signal);
    await retry(async () => {
      const status = await node.status();
      assert.equal(status.etcd.alarms[0].type, "NOSPACE");
      assert.equal(status.cluster, undefined);
    });
  });

  test("no member is defragmented while another is down", async () => {
    await plane.kill(members[2].process);
    await retry(() => assert.rejects(recover(), /without an answer from c$/));
    await retry(async () => {
      const down = (await report()).members.filter(({ healthy }) => !healthy).map(({ name }) => name);
      assert.deepEqual(down, ["c"]);
    });
    assert.deepEqual(defragmentations(), []);
    assert.deepEqual(await alarms(), ["NOSPACE"]);
    plane.startMember(members[2]);
  });

  test("history is compacted, members are defragmented in turn with the leader last, and writes go on", async () => {
    // The first member in etcd's list is made the leader, so that the order of that list cannot put the leader last.
    const leader = await retry(async () => {
      const [first] = await etcd.members(signal);
      const endpoints = `--endpoints=${members.map(({ url }) => url)}`;
      await plane.etcdctl(endpoints, "move-leader", BigInt(first.id).toString(16));
      return first;
    });
    await retry(recover);
    await retry(() => assert.equal(defragmentations().filter(({ end }) => end).length, 3));
    const [first, second, third] = defragmentations();
    assert.deepEqual([first.name, second.name, third.name].sort(), ["a", "b", "c"]);
    assert.ok(first.end <= second.start && second.end <= third.start);

    const leaderName = (await etcd.status(signal)).leaderId === leader.id ? leader.name : third.name;
    assert.equal(third.name, leaderName);
    assert.equal(await report(), undefined);
    assert.equal((await plane.callEtcd("kv/range", { key: btoa("rewritten") })).kvs[0].value, VALUE);
    await put("after");
  });

  test("data that does not fit keeps the alarm, until it is deleted", async () => {
    const doesNotFit = new RegExp(`^Error: ${DOES_NOT_FIT}.*[abc] still has [\\d.]+ MiB of a quota of 8 MiB$`);
    // The first rounds may still find free pages.
    await retry(async () => {
      await fillEtcd((index) => `kept/${index}`);
      await assert.rejects(recover(), doesNotFit);
    });
    assert.deepEqual(await alarms(), ["NOSPACE"]);

    const { revision } = await retry(async () => (await report()) ?? assert.fail("no report"));
    await plane.callEtcd("kv/deleterange", { key: btoa("kept/"), range_end: btoa("kept0") });
    await retry(async () => assert.ok((await report()).revision > revision));
    await retry(recover);
    assert.deepEqual(await alarms(), []);
  });

  test("a larger quota is written to each member's manifest in turn, and then the alarm is cleared", async () => {
    await fillEtcd((index) => `more/${index}`);
    const path = join(plane.folder, "manifests/etcd.yaml");
    const etcdQuotaBytes = 4 * QUOTA_BYTES;
    for (const member of members) {
      const manifest = { metadata: { name: "etcd" }, spec: { containers: [{ command: ["etcd", ...member.flags] }] } };
      writeFileSync(path, JSON.stringify(manifest));
      const raise = () =>
        plane.operate(NodeAction.RAISE_ETCD_QUOTA, { peerUrl: member.peerUrl, etcdQuotaBytes }, member);
      const raising = retry(raise);
      // The test does the kubelet's part, and restarts the member from the changed manifest.
      const flags = await retry(() => {
        const { command } = parse(readFileSync(path, "utf8")).spec.containers[0];
        const quotas = command.filter((flag) => flag.startsWith("--quota-backend-bytes"));
        assert.deepEqual(quotas, [`--quota-backend-bytes=${etcdQuotaBytes}`]);
        return command.slice(1);
      });
      await plane.kill(member.process);
      plane.startMember(member, flags);
      await raising;
      assert.equal(await etcd.quotaBytes(signal, member.url), etcdQuotaBytes);
    }
    const before = defragmentations().length;
    await retry(recover);
    await put("after the raise");
    assert.deepEqual(await alarms(), []);
    assert.deepEqual(defragmentations().length, before);
  });

  test("a CORRUPT alarm is reported with its member, and no alarm is cleared beside it", async () => {
    const { id } = (await etcd.members(signal)).find(({ name }) => name === "b");
    for (const alarm of ["NOSPACE", "CORRUPT"]) {
      await retry(() => plane.callEtcd("maintenance/alarm", { action: "ACTIVATE", memberID: id, alarm }));
    }
    const expected = ["CORRUPT", "NOSPACE"].map((type) => ({ type, member: "b" }));
    await retry(async () => assert.deepEqual((await report()).alarms, expected));
    await assert.rejects(recover(), /etcd has the alarm CORRUPT, so its data is left as it is/);
    assert.deepEqual(await alarms(), ["CORRUPT", "NOSPACE"]);
  });

  test("a member that is cut off from the majority reports no alarm", async () => {
    await Promise.all(members.slice(1).map(({ process }) => plane.kill(process)));
    await retry(async () => assert.equal((await etcd.status(signal)).leaderId, undefined));
    assert.equal(await report(), undefined);
  });
});
