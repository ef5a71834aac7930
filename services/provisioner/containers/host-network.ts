import type { Machine, NetworkInterface } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { parseNetwork } from "../../../libs/base/networks.js";
import { quote } from "../../../libs/base/text.js";
import { invalidArgument } from "../../../libs/rpc/errors.js";
import { editStatus, type MachineEdit, noChange } from "../edits/edit.js";

const MAX_DEVICES = 256;
const MAX_INTERFACES_BYTES = 128 * 1024;
const DEVICE_NAME = /^\w[\w.:@-]{0,14}$/;
const HARDWARE_ADDRESS = /^([0-9a-f]{2}:){5,31}[0-9a-f]{2}$/;

/** These values go back to agents, which pass them to programs as arguments, so each is checked. */
function checkDevice({ name, addresses, mac }: NetworkInterface): void {
  if (!DEVICE_NAME.test(name)) throw invalidArgument("interfaces", `${quote(name)} is not a device's name`);
  if (mac !== "" && !HARDWARE_ADDRESS.test(mac)) {
    throw invalidArgument("interfaces", `${quote(mac)} is not a hardware address in lower case`);
  }
  const malformed = addresses.find((address) => !parseNetwork(address));
  if (malformed !== undefined) {
    throw invalidArgument("interfaces", `${quote(malformed)} is not an address with its prefix length`);
  }
}

/** Counts a device and its ancestors. The count is bounded, because a caller can report parents that form a loop. */
function depthOf(device: NetworkInterface, byName: ReadonlyMap<string, NetworkInterface>): number {
  let depth = 0;
  let current: NetworkInterface | undefined = device;
  while (current && depth < MAX_DEVICES) {
    current = byName.get(current.parent);
    depth++;
  }
  return depth;
}

/** Checks the devices that a caller reports, and returns them with parents before their children. */
export function checkedInterfaces(interfaces: readonly NetworkInterface[]): NetworkInterface[] {
  if (interfaces.length > MAX_DEVICES || JSON.stringify(interfaces).length > MAX_INTERFACES_BYTES) {
    throw invalidArgument("interfaces", `are limited to ${MAX_DEVICES}, and to 128 KiB`);
  }
  const byName = new Map(interfaces.map((device) => [device.name, device]));
  if (byName.size < interfaces.length) throw invalidArgument("interfaces", "two have the same name");
  for (const device of interfaces) checkDevice(device);
  return interfaces.toSorted((a, b) => depthOf(a, byName) - depthOf(b, byName));
}

/** Records a host's network devices. An empty list changes nothing, and neither does a report for a container. */
export function recordHostNetwork(machine: Whole<Machine>, reported: readonly NetworkInterface[]): MachineEdit {
  if (reported.length === 0 || machine.spec.container) return noChange(machine);
  // An interface that names a Subnet keeps it from being deleted. Only an allocated address may have that effect.
  const interfaces = checkedInterfaces(reported).map((device) => ({ ...device, subnet: "" }));
  return editStatus(machine, { interfaces });
}
