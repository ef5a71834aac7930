import assert from "node:assert/strict";
import { test } from "node:test";
import { parsePublishedPorts } from "./published-ports.js";

const cases = [
  ["-A DOCKER ! -i docker0 -p udp -m udp --dport 53 -j DNAT --to-destination 172.17.0.2:53", ["udp 53-53"]],
  [
    "-A DOCKER -d 192.0.2.1/32 ! -i br-1 -p tcp -m tcp --dport 80 -j DNAT --to-destination 172.18.0.2:80",
    ["tcp 80-80"],
  ],
  ["-A DOCKER -d 127.0.0.1/32 ! -i docker0 -p tcp -m tcp --dport 80 -j DNAT --to-destination 172.17.0.2:80", []],
  ["-A DOCKER -d ::1/128 ! -i docker0 -p tcp -m tcp --dport 80 -j DNAT --to-destination [fd00::2]:80", []],
  ["-A NETAVARK-DN-1A -p tcp -m tcp --dport 80:82 -j DNAT --to-destination 10.88.0.2:80-82/80", ["tcp 80-82"]],
  ["-A NETAVARK-DN-1A -s 10.88.0.0/16 -p tcp -m tcp --dport 80 -j NETAVARK-HOSTPORT-SETMARK", []],
  ["-A KUBE-SEP-1A -p tcp -m tcp --dport 80 -j DNAT --to-destination 10.244.0.2:80", []],
  ['\t\tiifname != "bridge1" tcp dport 8080 counter dnat to 192.0.2.2:80 comment "DNAT"', ["tcp 8080-8080"]],
  ["\t\tip daddr 127.0.0.1 tcp dport 8080 dnat ip to 10.88.0.2:80", []],
];

test("only rules that publish a port to other hosts are found", () => {
  for (const [rule, expected] of cases) {
    const found = parsePublishedPorts(rule).map(({ protocol, first, last }) => `${protocol} ${first}-${last}`);
    assert.deepEqual(found, expected, rule);
  }
});
