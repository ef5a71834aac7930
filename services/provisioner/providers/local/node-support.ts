// What a host needs in order to be a Kubernetes node while it shares this machine's kernel.
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import type { LabHost } from "./lab.js";

/** A file to put into a host's root. */
export type HostFile = Readonly<{ path: string; content: string | Buffer; mode?: number }>;

/**
 * These folders are kept outside a host's root. That root is an overlay, and the kernel refuses to lay a container's
 * overlay on another.
 */
const VOLUMES = { containerd: "/var/lib/containerd", kubelet: "/var/lib/kubelet" };

/** The kubelet sets each of these sysctls that differs from the value here, but they belong to the whole machine. */
const KUBELET_SYSCTLS = {
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/keys/root_maxbytes": 25_000_000,
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
};

const UNIT = "oakum-node.service";
const SCRIPT = "/usr/local/lib/oakum/prepare-node";
const RUN_FOLDER = "/run/oakum-node";

const SCRIPT_TEXT = `#!/bin/sh -e
mkdir -p ${RUN_FOLDER}

# /proc/sys stays read-only. The kubelet reads the value that it wants from a file on top, and so writes nothing.
cover() {
  mountpoint -q "/proc/sys/$1" && return
  echo "$2" >"${RUN_FOLDER}/\${1##*/}"
  mount --bind -o ro "${RUN_FOLDER}/\${1##*/}" "/proc/sys/$1"
}
${Object.entries(KUBELET_SYSCTLS)
  .map(([name, value]) => `cover ${name} ${value}`)
  .join("\n")}

# Under cgroup v1 the controllers come read-only. The root of each is this host's own cgroup.
for hierarchy in $(findmnt --raw --noheadings --types cgroup --output TARGET); do
  mount -o remount,bind,rw "$hierarchy"
done

# Pods with mount propagation need shared mounts.
mount --make-rshared /

# The kubelet does not start without a kernel log. This one stays empty, as the real one is the machine's.
[ -p ${RUN_FOLDER}/kmsg ] || mkfifo -m 600 ${RUN_FOLDER}/kmsg
ln -sf ${RUN_FOLDER}/kmsg /dev/kmsg
`;

const UNIT_TEXT = `[Unit]
Description=What a kubelet needs inside a container

[Service]
ExecStartPre=${SCRIPT}
# A reader of the kernel log would block, or see it end, if nothing held it open.
ExecStart=sh -c 'exec sleep infinity 3<>${RUN_FOLDER}/kmsg'
`;

/** Returns the files that prepare a host for a kubelet. Nothing of them runs until a kubelet starts there. */
export function nodeFiles({ address }: LabHost): HostFile[] {
  return [
    { path: SCRIPT, content: SCRIPT_TEXT, mode: 0o755 },
    { path: `/usr/lib/systemd/system/${UNIT}`, content: UNIT_TEXT },
    {
      path: "/usr/lib/systemd/system/kubelet.service.d/oakum-node.conf",
      content: `[Unit]\nWants=${UNIT}\nAfter=${UNIT}\n`,
    },
    { path: "/usr/lib/systemd/journald.conf.d/oakum-node.conf", content: "[Journal]\nReadKMsg=no\n" },
    // CoreDNS does not start without a resolver to forward to. Nothing listens there, so outside names fail at once.
    { path: "/etc/resolv.conf", content: `nameserver ${address}\n` },
  ];
}

export async function makeNodeVolumes(hostFolder: string): Promise<void> {
  for (const name of Object.keys(VOLUMES)) {
    await mkdir(join(hostFolder, "volumes", name), { recursive: true, mode: 0o711 });
  }
}

/**
 * Returns the options of systemd-nspawn that a node needs. A host that was made without volumes keeps what it has at
 * their paths.
 */
export function nodeOptions(hostFolder: string): string[] {
  const binds = Object.entries(VOLUMES).flatMap(([name, target]) => {
    const source = join(hostFolder, "volumes", name);
    return existsSync(source) ? `--bind=${source.replace(/[\\:]/g, "\\$&")}:${target}` : [];
  });
  // runc gives each container a keyring, and under cgroup v2 it limits devices with a BPF program.
  return ["--system-call-filter=@keyring bpf", ...binds];
}
