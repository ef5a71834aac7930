// A container inside a real host, started by that host's agent.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { ProvisionerServiceService } from "../../libs/api/index.js";
import { run } from "../../libs/base/programs.js";
import { stopper } from "../../libs/base/waiting.js";
import { Authority } from "../../libs/pki/authority.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { ensureBaseImage } from "../../services/provisioner/providers/local/base-image.js";
import { Lab as LocalLab } from "../../services/provisioner/providers/local/lab.js";
import { LocalDriver } from "../../services/provisioner/providers/local/local.js";
import { addressBeside } from "../hosts/agent.js";
import { eventually } from "../support/eventually.js";
import { hostScratch, probe, realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { assertConforms } from "../support/providers.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("containers on a real host", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let address;

  const containerManifest = (name, type = "nspawn") =>
    resource("Machine", name, {
      container: { host: "big", type, image: type === "lxd" ? "debian" : "/srv/image" },
      profiles: ["inner"],
    });

  const waitForWhy = (name, pattern) => lab.waitForOutput(["why", "machine", name], pattern, 60_000);
  const allocations = async () => (await lab.get("subnet", "lan")).status.allocations;

  const networkState = () =>
    host.sh(
      "ip -4 -brief address | grep -v ^lo | awk '{print $1, $3}' | sed 's/@[^ ]*//'; ip route show 198.51.100.0/24",
    );

  before(async () => {
    await lab.up();
    const inner = profile(
      { files: { "/etc/motd": { content: "inside\n" } }, firewall: { allow: { http: { ports: [80] } } } },
      "inner",
    );
    const outer = profile({ packages: { "systemd-container": {} } }, "outer");
    await lab.converge(
      documents(
        resource("Provider", "lab", { type: "local" }),
        inner,
        outer,
        resource("Machine", "big", { provider: "lab", profiles: ["outer"] }),
      ),
      "10m",
    );
    [host] = await realHosts(lab);
    address = (lastByte) => addressBeside(host, lastByte);
    await run(["cp", "--archive", (await ensureBaseImage(stopper().signal)).folder, await host.outside("/srv/image")]);
    await host.sh(`ip route add 198.51.100.0/24 via ${address(1)}`);
    await lab.applyManifest(
      resource("Subnet", "lan", { cidr: `${address(0)}/24`, containerRange: `${address(200)}-${address(209)}` }),
    );
  });
  after(async () => {
    await lab.run(["machine", "remove", "big", "--force", "--force-after", "20s", "--yes", "--wait"]);
    await lab.server.stop();
  });

  test("a type that the host cannot run fails, and says so", async () => {
    await lab.applyManifest(containerManifest("odd", "lxd"));
    await waitForWhy("odd", /container type lxd is unsupported on big.*\n.*oakum machine retry odd/);
    assert.deepEqual((await lab.get("machine", "big")).status.containerSupport.types, ["nspawn"]);
    await lab.ok(["machine", "remove", "odd", "--yes", "--wait"]);
  });

  test("a bridge that cuts off the hub is undone, and is not tried again by itself", async () => {
    const before = await networkState();
    await host.sh(
      `nft 'add table inet fault; add chain inet fault in { type filter hook input priority -10; }; add rule inet fault in iifname "br-host0" drop'`,
    );
    await lab.applyManifest(containerManifest("box"));
    await waitForWhy(
      "box",
      /stopped trying: the bridge br-host0 cut this host off from the hub, so host0 is as it was/,
    );
    assert.equal(await networkState(), before);
  });

  test("a timer undoes such a bridge too, if the agent dies in the trial", async () => {
    const before = await networkState();
    await lab.ok(["machine", "retry", "box"]);
    await eventually(() =>
      host.sh("ip -4 address show br-host0 | grep inet; systemctl kill --signal=STOP --kill-whom=main oakum-agent"),
    );
    assert.notEqual(await networkState(), before);
    await eventually(async () => assert.equal(await networkState(), before));
  });

  test("a bridge is undone but not given up on, if the hub only fails to answer in time", async () => {
    const before = await networkState();
    // The rule imitates a busy hub, which accepts a connection and then sends nothing.
    await host.sh(
      `nft 'flush chain inet fault in; add rule inet fault in iifname "br-host0" tcp flags & syn == 0 drop'; systemctl kill --signal=KILL oakum-agent`,
    );
    await waitForWhy("box", /a new bridge is kept only once the hub answers, and it is too busy to/);
    await eventually(async () => assert.equal(await networkState(), before));
    await host.sh("nft delete table inet fault");
  });

  test("a container is started, gets an address, enrols and converges", async () => {
    await lab.converge(containerManifest("box"), "3m");
    const { status } = await lab.get("machine", "box");
    assert.deepEqual(status.addresses, [address(200)]);
    assert.deepEqual(await allocations(), { [address(200)]: "box" });
    assert.deepEqual((await lab.get("host", "box")).status.facts.addresses, [address(200)]);
    assert.equal(await host.sh(`cat /var/lib/machines/${status.instanceId}/etc/motd`), "inside");
    assert.equal(await probe({ address: address(200) }, 80), "refused");
    assert.equal(await probe({ address: address(200) }, 81), "dropped");
    assert.match(
      await networkState(),
      new RegExp(`br-host0 ${host.address}/24\n(.*\n)*198.51.100.0/24 via ${address(1)} dev br-host0`),
    );
  });

  test("the bridge and the container come back when the host boots", async () => {
    await host.reboot();
    await eventually(async () => assert.equal(await probe({ address: address(200) }, 80), "refused"), 60_000);
    await lab.waitForState(host, /^Converged/);
  });

  test("a container's host and subnet cannot be removed before it, and its address is released with it", async () => {
    const { results } = await lab.withApi((_, connection) =>
      connection.stub(ProvisionerServiceService).ensureDead({ project: "", machines: ["big"] }),
    );
    assert.match(results[0].error.message, /hosts the containers box/);
    assert.match((await lab.run(["machine", "remove", "big", "--yes"])).stderr, /hosts the containers box/);
    assert.match((await lab.run(["delete", "subnet", "lan", "--yes"])).stderr, /used by Machine box/);

    await lab.ok(["machine", "remove", "box", "--yes", "--wait"]);
    assert.deepEqual(await allocations(), {});
    assert.equal(await host.sh("ls -A /var/lib/machines"), "");
    assert.deepEqual(await lab.names("hosts"), ["big"]);
  });

  test("the local provider passes the conformance suite", async () => {
    const installation = { trusted: Authority.generate("check").certificate };
    const driver = new LocalDriver(
      new LocalLab(join(hostScratch(), "lab")),
      installation,
      () => Promise.reject(new Error("no hub")),
      createLogger(),
    );
    await assertConforms((owner) => driver.open({ owner }), {}, 7);
  });
});
