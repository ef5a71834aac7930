import assert from "node:assert/strict";
import { test } from "node:test";
import { chooseAddresses } from "./libvirt.js";

const cases = [
  {
    name: "gives the API the highest address that is neither reserved nor leased",
    definition: `<network><ip address="192.168.122.1" netmask="255.255.255.0"><dhcp>
      <range start="192.168.122.2" end="192.168.122.254"/><host mac="52:54:00:00:00:01" ip="192.168.122.254"/>
    </dhcp></ip></network>`,
    leases: "52:54:00:00:00:02 ipv4 192.168.122.253/24 other",
    want: { gateway: "192.168.122.1", apiAddress: "192.168.122.252" },
  },
  {
    name: "reads a network's size from its prefix",
    definition: '<network><ip address="10.0.0.1" prefix="29"><dhcp/></ip></network>',
    want: { gateway: "10.0.0.1", apiAddress: "10.0.0.6" },
  },
  {
    name: "finds nothing in a network without DHCP",
    definition: '<network><forward mode="bridge"/></network>',
    want: undefined,
  },
];
for (const { name, definition, leases = "", want } of cases) {
  test(name, () => assert.deepEqual(chooseAddresses(definition, leases), want));
}
