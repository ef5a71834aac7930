import type { Machine, NetworkInterface } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { parseNetwork } from "../../../libs/base/networks.js";
import { quote } from "../../../libs/base/text.js";
import { invalidArgument } from "../../../libs/rpc/errors.js";
import { type Edit, editStatus } from "../edits/edit.js";

const MAX_DEVICES = 256;
const DEVICE_NAME = /^\w[\w.:@-]{0,14}$/;

/** Parents come first. Their names go back to agents as arguments, so each is checked. */
export function checkedInterfaces(interfaces: readonly NetworkInterface[]): NetworkInterface[] {
  if (interfaces.length > MAX_DEVICES || JSON.stringify(interfaces).length > 128 * 1024)
    throw invalidArgument("interfaces", `are limited to ${MAX_DEVICES}, and to 128 KiB`);
  const byName = new Map(interfaces.map((device) => [device.name, device]));
  if (byName.size < interfaces.length) throw invalidArgument("interfaces", "two have the same name");
  for (const { name, addresses, mac } of interfaces) {
    if (!DEVICE_NAME.test(name)) throw invalidArgument("interfaces", `${quote(name)} is not a device's name`);
    if (!/^(([0-9a-f]{2}:){5,31}[0-9a-f]{2})?$/.test(mac))
      throw invalidArgument("interfaces", `${quote(mac)} is not a hardware address in lower case`);
    const stray = addresses.find((address) => !parseNetwork(address));
    if (stray !== undefined)
      throw invalidArgument("interfaces", `${quote(stray)} is not an address with its prefix length`);
  }
  const depthOf = (device: NetworkInterface | undefined, steps = 0): number =>
    device && steps < MAX_DEVICES ? depthOf(byName.get(device.parent), steps + 1) : steps;
  return interfaces.toSorted((a, b) => depthOf(a) - depthOf(b));
}

export function recordHostNetwork(machine: Whole<Machine>, interfaces: readonly NetworkInterface[]): Edit {
  if (interfaces.length === 0 || machine.spec.container) return editStatus(machine, {});
  // Naming a Subnet keeps it from being deleted, which is for allocations alone.
  return editStatus(machine, {
    interfaces: checkedInterfaces(interfaces).map((device) => ({ ...device, subnet: "" })),
  });
}
