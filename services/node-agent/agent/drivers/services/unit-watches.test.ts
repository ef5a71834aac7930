import assert from "node:assert/strict";
import { test } from "node:test";
import { haveUnitsChanged, watchUnits } from "./unit-watches.js";

const running = { run: { id: "1", pid: 0 }, enabled: true };

test("every unit but a service is polled", () => {
  const others = ["a.timer", "a.socket", "a.path", "a.target", "srv-a.mount"];
  const units = ["nginx", "php8.2-fpm", "ssh.service", ...others].map((name) => ({ name, status: running }));
  const { polledUnits } = watchUnits({ markerOf: (unit) => unit }, units);
  assert.deepEqual(
    polledUnits.map(({ name }) => name),
    others,
  );
});

const cases = [
  ["is as it was", running, running, false],
  ["has been restarted", running, { ...running, run: { id: "2", pid: 0 } }, false],
  ["has been stopped", running, { enabled: true }, true],
  ["has been started", { enabled: true }, running, true],
  ["has been disabled", running, { ...running, enabled: false }, true],
];
for (const [name, before, now, isDrift] of cases) {
  test(`a polled unit that ${name} ${isDrift ? "needs a" : "needs no"} pass`, async () => {
    const services = { observe: async () => [now] };
    assert.equal(await haveUnitsChanged(services, [{ name: "a.timer", status: before }]), isDrift);
  });
}
