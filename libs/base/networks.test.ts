import assert from "node:assert/strict";
import { test } from "node:test";
import { isInNetwork, normalNetwork } from "./networks.js";

const spellings = [
  ["a network is named by its first address", "10.1.2.3/16", "10.1.0.0/16"],
  ["an IPv6 network is shortened", "2001:0db8:0:0::5/64", "2001:db8::/64"],
  ["a prefix may be empty", "10.1.2.3/0", "0.0.0.0/0"],
  ["a prefix may not be longer than the address", "10.0.0.0/33", undefined],
  ["an address alone is no network", "10.0.0.0", undefined],
];
for (const [name, text, expected] of spellings) {
  test(name, () => assert.equal(normalNetwork(text), expected));
}

const memberships = [
  ["a network holds its last address", "10.0.0.0/24", "10.0.0.255", true],
  ["a network does not hold the address after that", "10.0.0.0/24", "10.0.1.0", false],
  ["an IPv6 network holds no IPv4 address", "::/0", "10.0.0.1", false],
  ["an address with a zone is in no network", "fe80::/10", "fe80::1%eth0", false],
];
for (const [name, cidr, address, expected] of memberships) {
  test(name, () => assert.equal(isInNetwork(cidr, address), expected));
}
