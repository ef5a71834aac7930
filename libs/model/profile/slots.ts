import { HostProfileSpec, type PackageSlot, Presence, ServiceState, type Software, Swap } from "../../api/index.js";

export const PACKAGE_SLOTS = ["kubelet", "kubeadm", "kubectl"] as const;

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
    // It holds the password of VRRP.
    mode: "0600",
    sysctls: { "net.ipv4.ip_forward": "1", "net.ipv4.ip_nonlocal_bind": "1" },
  },
  nginx: { unit: "nginx", path: "/etc/nginx/nginx.conf", check: ["nginx", "-t"], mode: "", sysctls: {} },
} as const;

export const SERVICE_SLOT_NAMES = Object.keys(SERVICE_SLOTS) as (keyof typeof SERVICE_SLOTS)[];

/** Packages and units that carry every pod of a node. Touching them always takes a permit, even to undo drift. */
const NODE_CRITICAL = /^(kubelet|containerd(\.io)?|cri-o|crio|docker(-ce|\.io)?)$/;

export const isNodeCritical = (name: string): boolean => NODE_CRITICAL.test(name);

/** The profile entries that each declared slot stands for, by the slot's name. */
export function compileSlots(software: Software | undefined): Map<string, HostProfileSpec> {
  const slots = new Map<string, HostProfileSpec>();
  if (software === undefined) return slots;
  const put = (name: string, entries: Parameters<typeof HostProfileSpec.fromPartial>[0]): unknown =>
    slots.set(name, HostProfileSpec.fromPartial(entries));
  const packageOf = ({ state, version, allowDowngrade, overrideHold }: Partial<PackageSlot>) => ({
    state,
    version,
    allowDowngrade,
    overrideHold,
  });

  if (software.swap !== Swap.UNSPECIFIED) put("swap", { swap: software.swap });
  if (software.hostname !== "") put("hostname", { hostname: software.hostname });
  for (const name of PACKAGE_SLOTS) {
    const slot = software[name];
    if (slot === undefined) continue;
    if (name !== "kubelet" || slot.state === Presence.ABSENT) put(name, { packages: { [name]: packageOf(slot) } });
    else {
      // Only enabled: until its host has joined a cluster, a kubelet exits at every start.
      const services = { kubelet: { state: ServiceState.ENABLED } };
      put(name, { packages: { kubelet: { ...packageOf(slot), restart: [name] } }, services });
    }
  }
  for (const name of SERVICE_SLOT_NAMES) {
    const slot = software[name];
    if (slot === undefined) continue;
    const { unit, path, check, mode, sysctls } = SERVICE_SLOTS[name];
    const { state, config: content, configSecret: secret } = slot;
    if (state === Presence.ABSENT) {
      put(name, {
        packages: { [slot.package || unit]: { state } },
        files: { [path]: { state } },
        services: { [unit]: { state: ServiceState.STOPPED } },
      });
      continue;
    }
    const file = { state, content, secret, mode: secret ? "0600" : mode, check: [...check], restart: [unit] };
    put(name, {
      packages: { [slot.package || unit]: { ...packageOf(slot), restart: [unit] } },
      files: content === undefined && secret === undefined ? {} : { [path]: file },
      services: { [unit]: { state: ServiceState.RUNNING } },
      sysctls,
    });
  }
  return slots;
}
