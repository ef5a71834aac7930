// The LXD provider with a real LXD, and then a real Incus, in an emulated guest. Oakum runs on this machine, and reaches
// the daemon's HTTPS port through ssh. Only containers are tried, because the guest cannot run virtual machines.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { LxdSettings } from "../../libs/api/index.js";
import { LxdBackend } from "../../libs/backends/lxd/lxd.js";
import { containerImage } from "../guests/container-image.js";
import { bootGuest, GUEST_ADDRESS, GUEST_FILES, withGuests } from "../guests/guest.js";
import { EMULATION_TIMEOUT_MS } from "../guests/ssh.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { assertConforms } from "../support/providers.js";
import { sequentialTests } from "../support/sequential-tests.js";

const DAEMONS = [
  { daemon: "lxd", client: "lxc", trust: "config trust add", bridge: "10.78.0.1/24" },
  { daemon: "incus", client: "incus", trust: "config trust add-certificate", bridge: "10.79.0.1/24" },
];
const IMAGES = [{ source: "debian" }];

const withTools = await withGuests();

for (const { daemon, client, trust, bridge } of DAEMONS) {
  describe(daemon, withTools, () => {
    const oakum = new Oakum();
    const step = sequentialTests(() => oakum.stdout(["why", "machine", "box"]));
    let guest;
    let connection;
    let clientKey;
    let hubAddresses;

    const cli = (command) => guest.sh(`${client} ${command}`);
    const waitUntilReady = () =>
      oakum.waitForOutput(["why", "machine", "box"], /waits for nothing/, EMULATION_TIMEOUT_MS);

    async function inContainer(script) {
      const { status } = await oakum.get("machine", "box");
      return cli(`exec ${status.instanceId} -- sh -ec '${script}'`);
    }

    function provider(name, more) {
      const lxd = { ...connection, clientKey: { name: "lxd", key: "key" } };
      return resource("Provider", name, { type: "lxd", lxd, images: IMAGES, ...hubAddresses, ...more });
    }

    async function startDaemon() {
      await guest.sh(`
        systemctl start ${daemon}
        ${client} storage create default dir
        ${client} network create br0 ipv4.address=${bridge} ipv6.address=none
        ${client} profile device add default root disk path=/ pool=default
        ${client} profile device add default eth0 nic network=br0
        ${client} image import ${GUEST_FILES}/image.tar --alias debian
        ${client} config set core.https_address 127.0.0.1:8443
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -subj /CN=oakum -keyout key -out client.crt
        ${client} ${trust} client.crt`);
      clientKey = await guest.sh("cat key");
      return {
        serverCertificate: await guest.sh(`cat /var/lib/${daemon}/server.crt`),
        clientCertificate: await guest.sh("cat client.crt"),
      };
    }

    before(async () => {
      guest = await bootGuest(await containerImage());
      const daemonPort = await freePort();
      const hubPort = await freePort();
      const publicPort = await freePort();
      connection = { address: `https://127.0.0.1:${daemonPort}`, ...(await startDaemon()) };
      hubAddresses = { hub: `${GUEST_ADDRESS}:${hubPort}`, publicHub: `${GUEST_ADDRESS}:${publicPort}` };
      guest.forward(`-L127.0.0.1:${daemonPort}:127.0.0.1:8443`);
      await oakum.up(["--listen", `127.0.0.1:${hubPort}`, "--listen-public", `127.0.0.1:${publicPort}`]);
      await oakum.applyManifest(resource("Secret", "lxd", { data: { key: clientKey } }));
    });
    after(async () => {
      await oakum.server?.stop();
      await guest?.stop();
    });

    step("the conformance suite passes", async () => {
      const settings = LxdSettings.fromPartial({
        ...connection,
        project: "default",
        pool: "default",
        profiles: ["default"],
      });
      const open = async (owner) => new LxdBackend(settings, owner, clientKey);
      await eventually(async () => (await open("")).describe(new AbortController().signal));
      await assertConforms(open, { images: IMAGES }, 16, EMULATION_TIMEOUT_MS);
    });

    step("a misspelt image or device fails at once, and is not tried again", async () => {
      const instanceProfiles = { broken: { devices: { disk: { type: "disc" } } } };
      await oakum.applyManifest(
        documents(
          provider("lxd"),
          provider("typo", { images: [{ source: "debain" }] }),
          resource("Machine", "no-image", { provider: "typo" }),
          resource("Machine", "bad-device", { provider: "lxd", instanceProfiles }),
        ),
      );
      for (const name of ["no-image", "bad-device"]) {
        await oakum.waitForOutput(["why", "machine", name], /InvalidConfiguration.*has stopped trying/, 120_000);
        console.log(await oakum.stdout(["why", "machine", name]));
        await oakum.ok(["machine", "remove", name, "--yes", "--wait"]);
      }
    });

    step("a container that cannot reach the hub shows that in `why`, and enrols once it can", async () => {
      await oakum.applyManifest(
        documents(
          resource("Subnet", "front", { cidr: "10.77.1.0/24", space: "front", provider: "lxd" }),
          resource("Subnet", "rear", { cidr: "10.77.2.0/24", space: "rear", provider: "lxd" }),
          profile({ packages: { hello: {} } }),
          resource("Machine", "box", {
            provider: "lxd",
            profiles: ["web"],
            constraints: { memory: "1GiB", spaces: ["front", "rear"] },
            volumes: { data: { size: "100MiB", path: "/data" } },
            instanceProfiles: { extra: { config: { "environment.GREETING": "hello there" } } },
          }),
        ),
      );
      await oakum.waitForOutput(
        ["why", "machine", "box"],
        /its console ends with:.*curl: \(7\)/s,
        EMULATION_TIMEOUT_MS,
      );

      const ports = Object.values(hubAddresses).map((address) => address.split(":")[1]);
      guest.forward(...ports.map((port) => `-R${GUEST_ADDRESS}:${port}:127.0.0.1:${port}`));
      await waitUntilReady();
    });

    step("it has its name, its profile's package, its volume, its instance profile and both its networks", async () => {
      assert.equal(await inContainer("uname -n; hello; echo $GREETING"), "box\nHello, world!\nhello there");
      assert.equal(
        await inContainer("findmnt --noheadings --output TARGET /data; cat /sys/fs/cgroup/memory.max"),
        "/data\n1073741824",
      );
      assert.match(await inContainer("ip -4 -brief address"), /eth0.* 10\.77\.1\..*eth1.* 10\.77\.2\./s);
      assert.match(await inContainer("ip route get 192.0.2.1"), /dev eth0/);
    });

    step("the container, its volume, its profile and its networks go with it", async () => {
      await oakum.ok(["machine", "remove", "box", "--delete-volumes", "--yes", "--wait"]);
      for (const name of ["front", "rear"]) await oakum.ok(["delete", "subnet", name, "--yes", "--wait"]);
      await oakum.ok(["delete", "provider", "lxd", "--yes", "--wait"]);
      for (const list of ["list", "profile list", "network list", "storage volume list default"]) {
        assert.doesNotMatch(await cli(`${list} --format csv`), /oakum|10\.77\./);
      }
    });
  });
}
