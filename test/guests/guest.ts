// A Debian guest with a kernel of its own. QEMU emulates it in a network namespace that has no way out.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isRoot } from "../../libs/base/folders.js";
import { lastLines, run } from "../../libs/base/programs.js";
import { hostScratch } from "../support/hosts.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";
import { guestDisk, KERNEL_OPTIONS } from "./disk.js";
import { GuestShell } from "./ssh.js";

const PACKAGE_OF_PROGRAM = {
  "qemu-system-x86_64": "qemu-system-x86",
  "qemu-img": "qemu-utils",
  mmdebstrap: "mmdebstrap",
  "apt-ftparchive": "apt-utils",
  sfdisk: "fdisk",
  ssh: "openssh-client",
  nc: "netcat-openbsd",
};

/** The address that QEMU's own DHCP server gives to the guest. */
export const GUEST_ADDRESS = "10.0.2.15";
/** Where a guest finds the folder that it was booted with. */
export const GUEST_FILES = "/mnt";
const SSH_PORT = 2222;

/** Installs what guests need, and more programs by their Debian packages. Resolves to options for `describe`. */
export async function withGuests(morePrograms = {}) {
  if (!isRoot()) return unless("emulated guests need root");
  for (const [program, debianPackage] of Object.entries({ ...PACKAGE_OF_PROGRAM, ...morePrograms })) {
    const obstacle = await installProgram(program, debianPackage);
    if (obstacle) return unless(obstacle);
  }
  return unless(undefined);
}

/** Copying through the emulated network is slow, so files reach a guest on a disk. */
async function makeDisks(folder, image, files) {
  await run(["qemu-img", "create", "-q", "-f", "qcow2", "-F", "qcow2", "-b", image, "root.qcow2"], { cwd: folder });
  await run(["mke2fs", "-q", "-t", "ext4", "-d", files, "files.raw", "8G"], { cwd: folder });
}

function qemuArguments({ kernel, initrd }) {
  return [
    ["-accel", "tcg,thread=multi,tb-size=1024"],
    ["-cpu", "max"],
    ["-smp", "2"],
    ["-m", "4G"],
    ["-runas", "nobody"],
    ["-nodefaults"],
    ["-display", "none"],
    ["-serial", "file:console.log"],
    ["-kernel", kernel],
    ["-initrd", initrd],
    ["-append", `${KERNEL_OPTIONS} cloud-init=disabled ip=dhcp`],
    ["-drive", "file=root.qcow2,if=virtio,cache=unsafe"],
    ["-drive", "file=files.raw,format=raw,if=virtio,cache=unsafe"],
    ["-device", "virtio-rng-pci"],
    ["-nic", `user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:${SSH_PORT}-:22`],
  ].flat();
}

/** Boots a guest that has the content of the folder `files`. Resolves to its shell, with a `stop` method added. */
export async function bootGuest(files) {
  const disk = await guestDisk();
  const folder = hostScratch();
  await makeDisks(folder, disk.image, files);

  // Each of these programs replaces itself with the next, so QEMU keeps the child's process id.
  const isolated = ["--net", "sh", "-c", 'ip link set lo up && exec qemu-system-x86_64 "$@"', "sh"];
  const qemu = spawn("unshare", [...isolated, ...qemuArguments(disk)], { cwd: folder, stdio: "inherit" });
  process.on("exit", () => qemu.kill("SIGKILL"));
  const exited = once(qemu, "exit");

  const shell = new GuestShell({ pid: qemu.pid, address: "127.0.0.1", port: SSH_PORT, key: disk.key });
  const consoleLog = join(folder, "console.log");
  const hasExited = await Promise.race([shell.waitForLogin().then(() => false), exited]);
  if (hasExited)
    throw new Error(`QEMU has ended: ${existsSync(consoleLog) ? lastLines(readFileSync(consoleLog, "utf8")) : ""}`);
  await shell.sh(`mount /dev/vdb ${GUEST_FILES}`);

  async function stop() {
    shell.close();
    qemu.kill("SIGKILL");
    await exited;
  }
  return Object.assign(shell, { stop });
}
