import assert from "node:assert/strict";
import { test } from "node:test";
import { freeNetworks } from "./network.js";

const cases = [
  ["a network inside a route is taken", "10.0.0.0/8", false],
  ["a network around a route is taken", "10.213.7.128/25", false],
  ["a network that holds a routed address is taken", "10.213.7.9", false],
  ["a network beside a route is free", "10.213.6.0/24", true],
  ["the default route takes no network", "default", true],
  ["a VPN's half of everything takes no network", "0.0.0.0/1", true],
];
for (const [name, dst, isFree] of cases) {
  test(name, async () => {
    const listRoutes = async () => JSON.stringify([{ dst }]);
    const expected = isFree ? [{ prefix: "10.213.7", link: "oakum213-7" }] : [];
    assert.deepEqual(await freeNetworks(listRoutes, ["10.213.7"]), expected);
  });
}
