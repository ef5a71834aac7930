// The libvirt provider with a real daemon and an emulated guest, and then what needs a kernel of the host's own: swap,
// modules and a reboot. The daemon runs in a test host, which has neither /dev/kvm nor a route out.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe } from "node:test";
import { LibvirtBackend } from "../../libs/backends/libvirt/libvirt.js";
import { guestDisk } from "../guests/disk.js";
import { withGuests } from "../guests/guest.js";
import { EMULATION_TIMEOUT_MS, GuestShell } from "../guests/ssh.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { assertConforms } from "../support/providers.js";
import { sequentialTests } from "../support/sequential-tests.js";

const PROGRAMS = { virsh: "libvirt-clients", genisoimage: "genisoimage" };
const DAEMON_PACKAGES = ["libvirt-daemon-system", "qemu-system-x86", "qemu-utils", "dnsmasq-base", "iptables"];

/** A test host may make neither device nodes nor the cgroups that libvirt would put a guest in. */
const QEMU_SETTINGS = `namespaces = []
cgroup_controllers = []
security_driver = "none"
remember_owner = 0
max_core = 0
`;

const withTools = await withRealHosts().then((options) => (options.skip ? options : withGuests(PROGRAMS)));

describe("a guest of libvirt", withTools, () => {
  const lab = new Lab();
  const step = sequentialTests(() => lab.stdout(["why", "machine", "vm"]));
  let host;
  let disk;
  let libvirt;
  let guest;

  const virsh = (command) => host.sh(`virsh --quiet ${command}`);
  const converge = (manifest) => lab.converge(manifest, "20m");
  const kernelProfile = (spec) => profile(spec, "kernel");

  async function provider(more = {}) {
    const { hub, publicHub } = JSON.parse(await host.sh("cat /etc/oakum-agent/agent.json"));
    const images = [{ source: disk.image }];
    return resource("Provider", "virt", { type: "libvirt", libvirt, images, hub, publicHub, ...more });
  }

  async function logIn() {
    const { status } = await lab.get("machine", "vm");
    const address = status.addresses.find((each) => each.startsWith("10.77.1."));
    guest = new GuestShell({ pid: await host.init(), address, user: "debian", key: disk.key });
    await guest.waitForLogin();
  }

  before(async () => {
    disk = await guestDisk();
    [host] = await lab.start(1);
    await host.sh("test ! -e /dev/kvm");
    await host.put("/etc/libvirt/qemu.conf", QEMU_SETTINGS);
    await host.install("-oDpkg::Options::=--force-confold", ...DAEMON_PACKAGES);
    await eventually(() => virsh("list"));
    const uri = `qemu+unix:///system?socket=${await host.outside("/run/libvirt/libvirt-sock")}`;
    libvirt = { uri, acceleration: false, folder: "/var/lib/libvirt/images", network: "default" };
  });
  after(() => lab.stop());

  step("with the default network stopped, as Debian ships it, a machine says how to start it", async () => {
    await lab.applyManifest(documents(await provider(), resource("Machine", "early", { provider: "virt" })));
    await lab.waitForOutput(["why", "machine", "early"], /network default is stopped; run .*virsh net-start default/);
    await lab.ok(["machine", "remove", "early", "--yes", "--wait"]);
    await virsh("net-start default");
  });

  step("the conformance suite passes", () =>
    assertConforms(
      async (owner) => new LibvirtBackend(libvirt, owner),
      { images: [{ source: disk.image }] },
      13,
      300_000,
    ),
  );

  step("a guest that cannot reach the hub shows that in `why`, and enrols once it can", async () => {
    await host.sh("nft add table inet test; nft add chain inet test cut '{ type filter hook forward priority -1; }'");
    await host.sh("nft add rule inet test cut meta l4proto tcp reject");
    const constraints = { cores: 2, memory: "1GiB", rootDisk: "8GiB", spaces: ["front", "rear"] };
    await lab.applyManifest(
      documents(
        resource("Project", "default", { instances: { sshKeys: [readFileSync(`${disk.key}.pub`, "utf8").trim()] } }),
        resource("Subnet", "front", { cidr: "10.77.1.0/24", space: "front", provider: "virt" }),
        resource("Subnet", "rear", { cidr: "10.77.2.0/24", space: "rear", provider: "virt" }),
        kernelProfile({}),
        resource("Machine", "vm", {
          provider: "virt",
          constraints,
          profiles: ["kernel"],
          volumes: { data: { size: "100MiB" } },
        }),
      ),
    );
    await lab.waitForOutput(["why", "machine", "vm"], /its console ends with:.*curl: \(7\)/s, EMULATION_TIMEOUT_MS);
    console.log(await lab.stdout(["why", "machine", "vm"]));

    await host.sh("nft delete table inet test");
    await lab.waitForOutput(["why", "machine", "vm"], /waits for nothing/, EMULATION_TIMEOUT_MS);
    assert.ok(!(await lab.get("machine", "vm")).status.console);
  });

  step("it has its name, its size, its volume and an address in each space", async () => {
    await logIn();
    assert.equal(await guest.sh("hostname; nproc"), "vm\n2");
    assert.match(
      await virsh(`dominfo ${(await lab.get("machine", "vm")).status.instanceId}`),
      /1048576 KiB.*Autostart: +enable/s,
    );
    assert.match(await guest.sh("df --human-readable --output=size /"), /7\.\dG/);
    assert.equal(await guest.sh("lsblk --noheadings --output SIZE /dev/disk/by-id/virtio-data"), "100M");
    assert.match(await guest.sh("ip -4 -brief address"), /eth0 .*10\.77\.1\..*eth1 .*10\.77\.2\./s);
    assert.match(await guest.sh("ip route get 192.0.2.1"), /dev eth0/);
  });

  const kernelState = () =>
    guest.sh("swapon --noheadings --show=NAME; grep -ow '^dummy' /proc/modules || true; sysctl -n vm.max_map_count");
  const kernelSettings = { swap: "disabled", modules: ["dummy"], sysctls: { "vm.max_map_count": "300000" } };

  step("a profile turns swap off, loads a module and sets a sysctl of the whole kernel", async () => {
    await guest.sh("mkswap /dev/disk/by-id/virtio-data; echo '/dev/disk/by-id/virtio-data none swap sw' >>/etc/fstab");
    await guest.sh("systemctl daemon-reload; swapon --all; sysctl -w vm.max_map_count=70000");
    assert.equal(await kernelState(), "/dev/vdb\n70000");
    await converge(kernelProfile(kernelSettings));
    assert.equal(await kernelState(), "dummy\n300000");
  });

  step("all three hold after a reboot by oakum, before the agent has started", async () => {
    const bootId = () => guest.sh("cat /proc/sys/kernel/random/boot_id");
    const firstBoot = await bootId();
    await guest.sh("systemctl disable oakum-agent; touch /run/reboot-required");
    await lab.applyManifest(kernelProfile({ ...kernelSettings, updates: { reboot: true } }));
    await eventually(async () => assert.notEqual(await bootId(), firstBoot), EMULATION_TIMEOUT_MS);
    await guest.try("systemctl is-system-running --wait");
    assert.equal(await kernelState(), "dummy\n300000");

    await guest.sh("systemctl enable --now oakum-agent");
    await lab.waitForOutput(["why", "machine", "vm"], /waits for nothing/, EMULATION_TIMEOUT_MS);
  });

  step("`swap: enabled` brings the swap back", async () => {
    await converge(kernelProfile({ ...kernelSettings, swap: "enabled" }));
    assert.equal(await kernelState(), "/dev/vdb\ndummy\n300000");
  });

  step("the guest's disks, log and networks go with it", async () => {
    await lab.ok(["machine", "remove", "vm", "--delete-volumes", "--yes", "--wait"]);
    for (const name of ["front", "rear"]) await lab.ok(["delete", "subnet", name, "--yes", "--wait"]);
    await lab.ok(["delete", "provider", "virt", "--yes", "--wait"]);
    assert.equal(await host.sh("find /var/lib/libvirt/images /var/log/libvirt/oakum-* -type f"), "");
    assert.equal(await virsh("list --all --name"), "");
    assert.equal(await virsh("net-list --all --name"), "default");
  });
});
