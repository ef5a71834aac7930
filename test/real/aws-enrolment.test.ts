// The user data that moto has stored for an instance is given to Debian's cloud-init on a real host.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { gatewayOf } from "../hosts/agent.js";
import { FakeAws, NOTHING } from "../support/aws.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { motoProgram } from "../support/moto.js";
import { Oakum, readyOf } from "../support/oakum.js";
import { unless } from "../support/skip.js";

const SEED = "/var/lib/cloud/seed/nocloud";
/** With only NoCloud, cloud-init asks no metadata service. The rest turns off what does not apply to a container. */
const CLOUD_INIT_SETTINGS = `datasource_list: [NoCloud]
network: {config: disabled}
growpart: {mode: "off"}
resize_rootfs: false
locale: false
apt: {preserve_sources_list: true}
`;

const moto = await motoProgram();

describe("an instance's user data", moto.obstacle ? unless(moto.obstacle) : await withRealHosts(), () => {
  // `lab` only boots the host, and `oakum` is the installation under test.
  const lab = new Lab();
  const oakum = new Oakum();
  const aws = new FakeAws();

  /** Resolves to a host that is like a cloud image: it has cloud-init and curl, and nothing of oakum's. */
  async function bootCloudImage() {
    const [host] = await lab.start(1);
    await forgetAgent(host);
    await host.sh("rm -r /usr/bin/oakum /usr/lib{,exec}/oakum-agent /usr/lib/systemd/system/oakum-agent.service");
    await host.put("/etc/cloud/cloud.cfg.d/99_test.cfg", CLOUD_INIT_SETTINGS);
    await host.install("--no-install-recommends", "cloud-init", "curl");
    return host;
  }

  after(async () => {
    await oakum.server?.stop();
    await aws.stop();
    await lab.stop();
  });

  test("enrols a real host through cloud-init", async () => {
    const [host] = await Promise.all([bootCloudImage(), aws.start(moto.path)]);
    await oakum.up(["--listen", `${gatewayOf(host)}:0`]);
    const manifest = documents(
      aws.manifest(),
      profile({ files: { "/etc/from-oakum": { content: "hello\n" } } }),
      resource("Machine", "lone", { provider: "cloud", profiles: ["web"] }),
    );
    await oakum.applyManifest(manifest);
    const instanceId = await eventually(async () => (await aws.instances())[0].InstanceId, 120_000);

    await host.put(`${SEED}/user-data`, await aws.userDataOf(instanceId));
    await host.put(`${SEED}/meta-data`, `instance-id: ${instanceId}\n`);
    await host.reboot();
    await oakum.converge(manifest, "5m");

    const machine = await oakum.get("machine", "lone");
    assert.deepEqual([readyOf(machine).status, machine.status.instanceId], ["True", instanceId]);
    assert.match(await host.sh("cloud-init status --wait --long"), /status: done.*DataSourceNoCloud/s);
    assert.equal(await host.sh("hostname; cat /etc/from-oakum"), "lone\nhello");

    await oakum.ok(["destroy", "-f", "-", "--yes"], manifest);
    assert.deepEqual(await aws.inventory(), NOTHING);
  });
});
