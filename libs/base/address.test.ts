import assert from "node:assert/strict";
import { test } from "node:test";
import { isLoopback, parseAddress } from "./address.js";

const accepted = [
  ["takes a name", "hub.example:7443", { host: "hub.example", port: 7443 }],
  ["takes an IPv6 address out of its brackets", "[::1]:1", { host: "::1", port: 1 }],
  ["reads an empty host as every interface", ":80", { host: "0.0.0.0", port: 80 }],
];
for (const [name, text, expected] of accepted) {
  test(name, () => assert.deepEqual(parseAddress(text), expected));
}

const refused = [
  ["refuses a missing port", "hub.example"],
  ["refuses a port that is too high", "a:65536"],
  ["refuses an IPv6 address without brackets", "::1:80"],
  ["refuses brackets around something else", "[abc]:80"],
];
for (const [name, text] of refused) {
  test(name, () => assert.throws(() => parseAddress(text), /write HOST:PORT/));
}

test("only an address counts as loopback, and not a name that begins like one", () => {
  const addresses = ["127.0.0.2:80", "127.0.0.1", "[::1]:80", "127.example.com:80", "127.0.0.1.example.com:80"];
  assert.deepEqual(addresses.map(isLoopback), [true, true, true, false, false]);
});
