import assert from "node:assert/strict";
import { test } from "node:test";
import { parseListenOptions } from "./listen-options.js";

const publicPorts = [
  ["the public listener defaults to the next port", { listen: "127.0.0.1:7443" }, 7444],
  ["the public listener picks a free port if the API does", { listen: "127.0.0.1:0" }, 0],
  ["the public listener can be given its own port", { listen: "127.0.0.1:7443", listenPublic: "127.0.0.1:80" }, 80],
];
for (const [name, options, port] of publicPorts) {
  test(name, () => assert.deepEqual(parseListenOptions(options).listenPublic, { host: "127.0.0.1", port }));
}

const advertising = (advertise) => parseListenOptions({ listen: "127.0.0.1:0", advertise }).advertise;

for (const host of ["oakum.example.com", "192.0.2.1", "2001:db8::1"]) {
  test(`--advertise accepts ${host}`, () => assert.equal(advertising(host), host));
}
for (const host of ["oakum.example.com:7443", "192.0.2.1:7443", ""]) {
  test(`--advertise refuses "${host}"`, () => assert.throws(() => advertising(host), /with no port/));
}
