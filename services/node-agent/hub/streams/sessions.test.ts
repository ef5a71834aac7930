import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { kinds } from "../../../../libs/api/kinds.js";
import { stopper, untilAborted } from "../../../../libs/base/waiting.js";
import { Sessions } from "./sessions.js";

const hostOf = (name) => kinds.host.complete({ metadata: { project: "p", name, uid: name, createdAt: new Date(0) } });

/** Connects a host's agent and sends its reports. Resolves to a function that disconnects it. */
async function attach(sessions, name, reports = []) {
  const host = hostOf(name);
  const call = stopper();
  async function* requests() {
    yield { message: { $case: "hello", value: { runId: name } } };
    for (const value of reports) yield { message: { $case: "report", value } };
    await untilAborted(call.signal);
  }
  const caller = { type: "agent", ...host.metadata };
  const store = { get: async () => host };
  const send = async () => {};
  const welcome = () => ({});
  const attached = sessions.attach(store, requests(), { caller, signal: call.signal }, send, welcome);
  await setImmediate();
  return () => {
    call.abort();
    return attached;
  };
}

test("a disconnected host has 10 s of grace, which is extended while other hosts are reconnecting", async ({
  mock,
}) => {
  let nowMs = 0;
  mock.method(performance, "now", () => nowMs);
  const sessions = new Sessions();
  const disconnectA = await attach(sessions, "a");
  await disconnectA();
  assert.equal(sessions.graceLeftMs(hostOf("a")), 10_000);

  for (nowMs = 20_000; nowMs <= 100_000; nowMs += 20_000) await attach(sessions, `late-${nowMs}`);
  assert.equal(sessions.graceLeftMs(hostOf("a")), 5_000);
  assert.equal(sessions.graceLeftMs(hostOf("never-back")), 5_000);

  nowMs = 200_000;
  const disconnectB = await attach(sessions, "b");
  await disconnectB();
  assert.equal(sessions.graceLeftMs(hostOf("b")), 10_000);
});

test("reported changes outlive their stream, until they are recorded or their host is deleted", async () => {
  const sessions = new Sessions();
  const reportOf = (action) => ({ done: [{ change: { action } }] });
  const unrecorded = () => sessions.unrecordedChanges("p/a").map(({ change }) => change.action);

  const disconnect = await attach(sessions, "a", [reportOf("upgrade"), reportOf("reboot")]);
  await disconnect();
  assert.deepEqual(unrecorded(), ["upgrade", "reboot"]);

  await attach(sessions, "a", [reportOf("start")]);
  sessions.noteRecorded("p/a", 2);
  assert.deepEqual(unrecorded(), ["start"]);

  sessions.expel("p/a");
  assert.deepEqual(unrecorded(), []);
});
