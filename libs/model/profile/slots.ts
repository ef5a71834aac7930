// Software slots are shorthands in a profile, such as `software.nginx`. Each compiles to ordinary entries: a package,
// and perhaps its service, its configuration file and some sysctls.
import {
  HostProfileSpec,
  type Package,
  type PackageSlot,
  Presence,
  type ServiceSlot,
  ServiceState,
  type Software,
  Swap,
} from "../../api/index.js";

/** The slots that are one package of the same name. */
export const PACKAGE_SLOTS = ["kubelet", "kubeadm", "kubectl"] as const;

/** The slots that are a package, its service and its main configuration file. */
export const SERVICE_SLOTS = {
  containerRuntime: {
    unit: "containerd",
    path: "/etc/containerd/config.toml",
    check: ["containerd", "--config", "{}", "config", "dump"],
    mode: "",
    sysctls: {},
  },
  keepalived: {
    unit: "keepalived",
    path: "/etc/keepalived/keepalived.conf",
    check: ["keepalived", "--config-test", "--use-file", "{}"],
    // The file holds VRRP's password.
    mode: "0600",
    sysctls: { "net.ipv4.ip_forward": "1", "net.ipv4.ip_nonlocal_bind": "1" },
  },
  nginx: { unit: "nginx", path: "/etc/nginx/nginx.conf", check: ["nginx", "-t"], mode: "", sysctls: {} },
} as const;

type ServiceSlotName = keyof typeof SERVICE_SLOTS;

export const SERVICE_SLOT_NAMES = Object.keys(SERVICE_SLOTS) as ServiceSlotName[];

const NODE_CRITICAL = /^(kubelet|containerd(\.io)?|cri-o|crio|docker(-ce|\.io)?)$/;

/**
 * Whether every pod of a node depends on this package or unit. Touching one always takes a permit, even to repair
 * drift.
 */
export function isNodeCritical(name: string): boolean {
  return NODE_CRITICAL.test(name);
}

function packageOf({ state, version, allowDowngrade, overrideHold }: Partial<PackageSlot>): Partial<Package> {
  return { state, version, allowDowngrade, overrideHold };
}

function compilePackageSlot(name: string, slot: PackageSlot): HostProfileSpec {
  if (name !== "kubelet" || slot.state === Presence.ABSENT) {
    return HostProfileSpec.fromPartial({ packages: { [name]: packageOf(slot) } });
  }
  return HostProfileSpec.fromPartial({
    packages: { kubelet: { ...packageOf(slot), restart: ["kubelet"] } },
    // The service is only enabled, because a kubelet exits at every start until its host has joined a cluster.
    services: { kubelet: { state: ServiceState.ENABLED } },
  });
}

function compileServiceSlot(name: ServiceSlotName, slot: ServiceSlot): HostProfileSpec {
  const { unit, path, check, mode, sysctls } = SERVICE_SLOTS[name];
  const { state, config: content, configSecret: secret } = slot;
  const packageName = slot.package || unit;

  if (state === Presence.ABSENT) {
    return HostProfileSpec.fromPartial({
      packages: { [packageName]: { state } },
      files: { [path]: { state } },
      services: { [unit]: { state: ServiceState.STOPPED } },
    });
  }

  const hasConfig = content !== undefined || secret !== undefined;
  const file = { state, content, secret, mode: secret ? "0600" : mode, check: [...check], restart: [unit] };
  return HostProfileSpec.fromPartial({
    packages: { [packageName]: { ...packageOf(slot), restart: [unit] } },
    files: hasConfig ? { [path]: file } : {},
    services: { [unit]: { state: ServiceState.RUNNING } },
    sysctls,
  });
}

/** Returns the profile entries that each declared slot stands for, by the slot's name. */
export function compileSlots(software: Software | undefined): Map<string, HostProfileSpec> {
  const slots = new Map<string, HostProfileSpec>();
  if (software === undefined) return slots;

  const { swap, hostname } = software;
  if (swap !== Swap.UNSPECIFIED) slots.set("swap", HostProfileSpec.fromPartial({ swap }));
  if (hostname !== "") slots.set("hostname", HostProfileSpec.fromPartial({ hostname }));

  for (const name of PACKAGE_SLOTS) {
    const slot = software[name];
    if (slot) slots.set(name, compilePackageSlot(name, slot));
  }
  for (const name of SERVICE_SLOT_NAMES) {
    const slot = software[name];
    if (slot) slots.set(name, compileServiceSlot(name, slot));
  }
  return slots;
}
