// A real libvirtd in a test host, with its real storage and network drivers. Domains go to its test driver,
// after their XML has passed libvirt's schema, so no guest boots.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { LibvirtBackend } from "../../libs/backends/libvirt/libvirt.js";
import { findProgram, run } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, resource } from "../support/manifests.js";
import { assertConforms } from "../support/providers.js";
import { scratch } from "../support/scratch.js";
import { installPackages } from "../support/tools.js";

/** Returns a `virsh` that sends each command to its driver. It drops q35 and NVRAM, which the test driver lacks. */
const virshWrapper = (virsh, socket) => `#!/bin/bash
set -e
shift 2
case $1 in
  pool-* | vol-*) uri=storage+unix:///system ;;
  net-*) uri=network+unix:///system ;;
  *) uri=test+unix:///default ;;
esac
case $1 in
  define)
    virt-xml-validate "$2" domain >&2
    cp "$2" "$(dirname "$0")/domain.xml"
    sed -i -E 's/<domain type="qemu"/<domain type="test"/; s/<type [^>]*>/<type>/; s/<cpu [^>]*>//' "$2" ;;
  undefine) set -- undefine "$2" ;;
esac
exec ${virsh} --quiet "--connect=$uri?socket=${socket}" "$@"
`;

/** The test driver's domains never boot, so nothing has to answer at these addresses. */
const UNUSED_HUB = { hub: "127.0.0.1:7443", publicHub: "127.0.0.1:7444" };

describe("libvirt", await withRealHosts(), () => {
  const lab = new Lab();
  const folder = scratch();
  const settings = { uri: "qemu:///system", acceleration: false, folder: "/srv/disks", network: "default" };
  const images = [{ source: join(folder, "image.qcow2") }];
  const virsh = (...args) => run([join(folder, "virsh"), "", "", ...args]);
  let host;

  before(async () => {
    if (!["virsh", "genisoimage", "xmllint"].every(findProgram))
      await installPackages(["libvirt-clients", "genisoimage", "libxml2-utils"]);
    const realVirsh = findProgram("virsh");
    process.env.PATH = `${folder}:${process.env.PATH}`;

    [host] = await lab.start(1);
    await host.install("libvirt-daemon", "libvirt-clients", "qemu-utils", "dnsmasq-base", "iptables");
    // Without its QEMU driver, the daemon neither probes for KVM nor starts an emulator.
    await host.sh(
      "rm /usr/lib/*/libvirt/connection-driver/libvirt_driver_qemu.so; systemd-run --unit=libvirtd libvirtd",
    );

    await host.sh("qemu-img create -f qcow2 /root/image.qcow2 64M");
    await run(["cp", await host.outside("/root/image.qcow2"), images[0].source]);
    writeFileSync(join(folder, "virsh"), virshWrapper(realVirsh, await host.outside("/run/libvirt/libvirt-sock")), {
      mode: 0o755,
    });

    // The test driver forgets everything when its last client leaves.
    await host.sh(
      "systemd-run --unit=client --property=Restart=always --property=RestartSec=1 virsh -c test+unix:///default event --all --loop",
    );
    await eventually(() => virsh("pool-list"));
  });
  after(() => lab.stop());

  test("the conformance suite passes", () =>
    assertConforms(async (owner) => new LibvirtBackend(settings, owner), { images }, 13));

  test("a machine gets its size, disks, network and seed, and they are deleted with it", async () => {
    const constraints = { cores: 3, memory: "1GiB", rootDisk: "2GiB", spaces: ["lan"] };
    const manifest = documents(
      resource("Provider", "virt", { type: "libvirt", libvirt: settings, images, ...UNUSED_HUB }),
      resource("Subnet", "lan", { cidr: "10.77.0.0/24", space: "lan", provider: "virt" }),
      resource("Machine", "vm", { provider: "virt", constraints, volumes: { data: { size: "100MiB" } } }),
    );

    await lab.applyManifest(manifest);
    const { instanceId } = await eventually(async () => {
      const { status } = await lab.get("machine", "vm");
      assert.ok(status.instanceId, status.instance.message);
      return status;
    }, 60_000);
    assert.match(
      await virsh("dominfo", instanceId),
      /State: +running.*CPU\(s\): +3.*Max memory: +1048576 KiB.*Autostart: +enable/s,
    );
    assert.match(
      await run(["cat", join(folder, "domain.xml")]),
      /<domain type="qemu">.*type="qcow2".*network="oakum-network-/,
    );

    const disks = await host.sh(
      "for disk in /srv/disks/*/*; do qemu-img info $disk | awk '/^(file format|virtual size)/ {printf \"%s \", $3}'; done",
    );
    assert.match(disks, /^qcow2 2 raw \d+ qcow2 100$/);
    assert.match(
      await host.sh("grep -a -o 'cidata\\|OAKUM_JOIN_TOKEN=oakum1' /srv/disks/*/*-seed | sort -u"),
      /OAKUM_JOIN_TOKEN=oakum1\ncidata/,
    );
    assert.match(await host.sh("ip -brief address"), /10\.77\.0\.1\/24/);

    await lab.ok(["machine", "remove", "vm", "--delete-volumes", "--yes", "--wait"]);
    for (const target of [
      ["subnet", "lan"],
      ["provider", "virt"],
    ]) {
      await lab.ok(["delete", ...target, "--yes", "--wait"]);
    }
    assert.equal(await host.sh("find /srv/disks -type f; ip -brief address | grep -F 10.77.0.1 || true"), "");
    assert.doesNotMatch(await virsh("list", "--all", "--name"), /oakum/);
  });
});
