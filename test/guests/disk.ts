// The disk from which emulated guests boot. Like Debian's cloud images, it has a partition table, GRUB and cloud-init.
import { copyFileSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { open, truncate } from "node:fs/promises";
import { basename, join } from "node:path";
import { run } from "../../libs/base/programs.js";
import { cached } from "../support/tool-cache.js";
import { copyAsCloudImage, machineRoot, writeFiles } from "./roots.js";

/** A test starts the daemon that it needs. */
const IDLE_UNITS = [
  "containerd",
  "docker",
  "incus-startup",
  "lxcfs",
  "lxd-containers",
  "postgresql",
  "docker.socket",
  "incus.socket",
  "lxd.socket",
];

export const KERNEL_OPTIONS = "root=/dev/vda1 rw console=tty0 console=ttyS0,115200 quiet mitigations=off";

/** As in Debian's cloud images, GRUB writes to the screen as well as to the serial port. */
const GRUB_CONFIG = `serial --speed=115200
insmod all_video
loadfont /usr/share/grub/unicode.pf2
terminal_output gfxterm serial
linux /vmlinuz ${KERNEL_OPTIONS}
initrd /initrd.img
boot
`;

const DISK_BYTES = 6 * 1024 ** 3;
const PARTITION_OFFSET = 1024 ** 2;
const SECTOR_BYTES = 512;
/** The rest of the first sector is the partition table. */
const BOOT_CODE_BYTES = 440;

async function prepareRoot(root, publicKey) {
  writeFiles(root, {
    "/etc/fstab": "/dev/vda1 / ext4 defaults 0 0\n",
    "/boot/grub/grub.cfg": GRUB_CONFIG,
    "/root/.ssh/authorized_keys": publicKey,
    // Containers in a guest reach this machine through ports that ssh forwards.
    "/etc/ssh/sshd_config.d/test.conf": "GatewayPorts clientspecified\n",
  });
  await run(["systemctl", "--root", root, "disable", ...IDLE_UNITS]);
  await run(["cp", "--archive", join(root, "usr/lib/grub/i386-pc"), join(root, "boot/grub")]);
  const options = ["--format=i386-pc", "--prefix=(hd0,msdos1)/boot/grub", "--output=/boot/grub/core.img"];
  await run(["chroot", root, "grub-mkimage", ...options, "biosdisk", "part_msdos", "ext2"]);
}

/** grub-install needs a block device. GRUB's first sector loads its core from the sectors right after it. */
async function installBootLoader(root, disk) {
  const file = await open(disk, "r+");
  await file.write(readFileSync(join(root, "boot/grub/i386-pc/boot.img")), 0, BOOT_CODE_BYTES, 0);
  await file.write(readFileSync(join(root, "boot/grub/core.img")), 0, undefined, SECTOR_BYTES);
  await file.close();
}

async function writeDisk(root, disk) {
  await (await open(disk, "w")).close();
  await truncate(disk, DISK_BYTES);
  await run(["sfdisk", "--quiet", disk], { input: `start=${PARTITION_OFFSET / SECTOR_BYTES}, bootable\n` });
  const sizeKib = (DISK_BYTES - PARTITION_OFFSET) / 1024;
  await run(["mke2fs", "-q", "-t", "ext4", "-E", `offset=${PARTITION_OFFSET}`, "-d", root, disk, `${sizeKib}k`]);
  await installBootLoader(root, disk);
}

/** Resolves to the paths of the disk's `image`, of its `kernel` and `initrd`, and of the `key` that logs in as root. */
export async function guestDisk() {
  const source = await machineRoot();
  const folder = await cached(`disk-${basename(source)}`, async (draft) => {
    const root = join(draft, "root");
    mkdirSync(draft);
    await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", join(draft, "key")]);
    await copyAsCloudImage(source, root);
    await prepareRoot(root, readFileSync(join(draft, "key.pub")));
    await writeDisk(root, join(draft, "disk.raw"));
    await run(["qemu-img", "convert", "-O", "qcow2", "disk.raw", "disk.qcow2"], { cwd: draft });
    for (const name of ["vmlinuz", "initrd.img"]) copyFileSync(join(root, name), join(draft, name));
    for (const name of ["root", "disk.raw"]) rmSync(join(draft, name), { recursive: true });
  });
  return {
    image: join(folder, "disk.qcow2"),
    kernel: join(folder, "vmlinuz"),
    initrd: join(folder, "initrd.img"),
    key: join(folder, "key"),
  };
}
