import assert from "node:assert/strict";
import { test } from "node:test";
import { sysctlMatches } from "./sysctl-values.js";

const PORTS = "net.ipv4.ip_local_reserved_ports";
const MASK = "net.core.flow_limit_cpu_bitmap";

// Each row has the sysctl, the declared value, the value that the kernel shows, and whether the two match.
const cases = [
  [
    "a number too large for a double keeps its last digit",
    "kernel.shmmax",
    "0xffffffffffffffff",
    "18446744073709551614",
    false,
  ],
  ["a large number matches in hexadecimal", "kernel.shmmax", "0xFFFFFFFFFFFFFFFF", "18446744073709551615", true],
  ["a leading zero means octal", "vm.swappiness", "010", "10", false],
  ["a number that the kernel would refuse matches nothing", "vm.swappiness", "08", "8", false],
  ["an empty value is not the start of a vector", "kernel.printk", "", "4 4 1 7", false],
  ["the start of a vector matches", "kernel.printk", "4 4", "4 4 1 7", true],
  ["the middle of a vector does not match", "kernel.printk", "4 1", "4 4 1 7", false],
  ["text that looks like a number is text", "kernel.domainname", "0x10", "16", false],
  ["the start of a text does not match", "kernel.core_pattern", "1", "1 2", false],
  ["ranges that touch or overlap are joined", PORTS, "5-9,1-4,3", "1-9", true],
  ["a gap between ranges counts", PORTS, "1-3,5-9", "1-9", false],
  ["a range that runs backwards matches nothing", PORTS, "9-1", "1-9", false],
  ["a mask is hexadecimal, in groups", MASK, "1,F", "00000001,0000000f", true],
  ["a mask is not octal", MASK, "010", "8", false],
  ["allowed algorithms have no order", "net.ipv4.tcp_allowed_congestion_control", "cubic reno", "reno cubic", true],
];

for (const [title, name, wanted, shown, matches] of cases) {
  test(title, () => assert.equal(sysctlMatches(name, wanted, shown), matches));
}
