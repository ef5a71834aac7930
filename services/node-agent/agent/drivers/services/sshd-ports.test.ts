import assert from "node:assert/strict";
import { test } from "node:test";
import { sshdPortsIn } from "./sshd-ports.js";

const cases = [
  ["#Port 2200\nGatewayPorts no", [22]],
  ["port=2200\n  Port 2201 # old", [2200, 2201]],
  ["Port 2200\nListenAddress 10.0.0.1:2201\nListenAddress ::", [2201, 2200]],
  ["ListenAddress [fd00::1]:2200\nListenAddress 127.0.0.1:2201\nListenAddress ::1", [2200]],
];

for (const [config, want] of cases) {
  test(`sshd takes connections on ${want} with ${JSON.stringify(config)}`, () =>
    assert.deepEqual(sshdPortsIn(config), want));
}
