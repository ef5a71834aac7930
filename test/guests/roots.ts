// The Debian roots from which emulated guests, and the containers inside them, are made.
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { debianRoot } from "../support/debian-roots.js";

const RELEASE = "trixie";

/** What a cloud image has. Like many images of LXD, it lacks curl. */
const CLOUD_PACKAGES = [
  "systemd",
  "systemd-sysv",
  "systemd-resolved",
  "dbus",
  "udev",
  "iproute2",
  "procps",
  "ca-certificates",
  "cloud-init",
  "netplan.io",
  "sudo",
];

/** What a machine with a kernel of its own needs besides. */
const MACHINE_PACKAGES = [
  "linux-image-cloud-amd64",
  "grub-pc-bin",
  "kmod",
  "e2fsprogs",
  "cloud-guest-utils",
  "fdisk",
  "openssh-server",
  "curl",
  "nftables",
  "iptables",
];

/** Installing is slow under emulation, so a guest has whatever any test needs. */
const TESTED_PACKAGES = [
  "lxd",
  "incus-base",
  "dnsmasq-base",
  "docker.io",
  "docker-cli",
  "systemd-container",
  "mmdebstrap",
  "postgresql",
];

export const containerRoot = () => debianRoot(RELEASE, CLOUD_PACKAGES);
export const machineRoot = () => debianRoot(RELEASE, [...CLOUD_PACKAGES, ...MACHINE_PACKAGES, ...TESTED_PACKAGES]);

/** Writes files into a root, by their paths in it. */
export function writeFiles(root, contentByPath, mode = 0o644) {
  for (const [path, content] of Object.entries(contentByPath)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    rmSync(join(root, path), { force: true });
    writeFileSync(join(root, path), content, { mode });
  }
}

/** Copies a root, and turns the copy into a cloud image: it has no identity, and gets its settings from cloud-init. */
export async function copyAsCloudImage(root, copy) {
  await run(["cp", "--archive", root, copy]);
  writeFiles(copy, {
    "/etc/machine-id": "",
    "/etc/hostname": "localhost\n",
    "/etc/hosts": "127.0.0.1 localhost\n",
    "/etc/apt/sources.list": "",
    // No other source of settings is allowed, so that cloud-init never asks a metadata address.
    "/etc/cloud/cloud.cfg.d/90-test.cfg": "datasource_list: [NoCloud, None]\nssh_genkeytypes: [ed25519]\n",
  });
  rmSync(join(copy, "etc/resolv.conf"), { force: true });
  symlinkSync("../run/systemd/resolve/stub-resolv.conf", join(copy, "etc/resolv.conf"));
  await run(["systemctl", "--root", copy, "enable", "systemd-networkd", "systemd-network-generator"]);
  // These would wake up in the middle of a test, and take most of the emulated processor.
  await run(["systemctl", "--root", copy, "mask", "apt-daily.timer", "apt-daily-upgrade.timer", "e2scrub_reap"]);
}
