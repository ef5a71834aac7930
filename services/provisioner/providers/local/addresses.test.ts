import assert from "node:assert/strict";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { scratch } from "../../../../test/support/scratch.js";
import { freeAddresses, keepOnlyAddresses, reserveAddress } from "./addresses.js";
import { Lab } from "./lab.js";

test("each cluster keeps an address that no host gets, and the network is removed with the last cluster", async () => {
  const lab = new Lab(scratch());
  const network = { prefix: "10.213.7", link: "oakum213-7" };
  writeFileSync(lab.path("network.json"), JSON.stringify(network));
  const reserved = [];
  for (const uid of ["a", "b", "a"]) reserved.push(await reserveAddress(lab, uid));
  assert.deepEqual(reserved, ["10.213.7.254", "10.213.7.253", "10.213.7.254"]);

  const free = await freeAddresses(lab, network);
  assert.deepEqual([free[0], free.at(-1)], ["10.213.7.2", "10.213.7.252"]);

  await keepOnlyAddresses(lab, ["b"]);
  assert.deepEqual([await lab.network(), await reserveAddress(lab, "c")], [network, "10.213.7.254"]);
  await keepOnlyAddresses(lab, []);
  assert.deepEqual(readdirSync(lab.folder), ["keeper.lock"]);
});

test("the network stays while it has a host", async () => {
  const lab = new Lab(scratch());
  writeFileSync(lab.path("network.json"), JSON.stringify({ prefix: "10.213.7" }));
  mkdirSync(lab.hostPath("one"), { recursive: true });
  writeFileSync(lab.hostPath("one", "host.json"), JSON.stringify({ address: "10.213.7.254" }));
  assert.equal(await reserveAddress(lab, "a"), "10.213.7.253");

  await keepOnlyAddresses(lab, []);
  assert.ok(await lab.network());
});
