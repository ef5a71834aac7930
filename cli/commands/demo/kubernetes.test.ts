// With shell scripts in the place of virsh, genisoimage and curl: nothing here reaches libvirt or the network.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { readManifest } from "../../../libs/model/admission/read-manifest.js";
import { scratch } from "../../../test/support/basics.js";
import { Cleanup } from "../../server/cleanup.js";
import { ARCHITECTURE, ensureCloudImage } from "./cloud-image.js";
import { DemoInstallation } from "./installation.js";
import { kubernetesManifest } from "./kubernetes-manifest.js";
import { chooseVersion } from "./kubernetes-version.js";
import { chooseAddresses, prepareLibvirt } from "./libvirt.js";

const programs = scratch();
const fake = (name, script) => writeFileSync(join(programs, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
for (const name of ["virsh", "genisoimage", "curl"]) fake(name, "exit 1");
Object.assign(process.env, { PATH: `${programs}:${process.env.PATH}`, OAKUM_CACHE_DIR: scratch() });

const NETWORK = `<network><ip address="192.168.122.1" netmask="255.255.255.0"><dhcp>
  <range start="192.168.122.2" end="192.168.122.254"/><host mac="52:54:00:00:00:01" ip="192.168.122.254"/>
</dhcp></ip></network>`;
const settings = { uri: "test:///default", network: "default", acceleration: true };

test("the demo's manifest is valid, with and without acceleration", async () => {
  for (const acceleration of [true, false]) {
    const guests = { acceleration, image: "/image.qcow2", apiAddress: "192.168.122.254" };
    const text = kubernetesManifest({ version: "1.34.3", guests }, []);
    const { entries } = await readManifest([{ file: "demo", bytes: Buffer.from(text) }], { partial: false });
    assert.equal(entries[0].resource.spec.libvirt.acceleration, acceleration);
    assert.equal(entries.length, 3);
  }
});

test("the demo takes a minor that the machine can run, and says why", () => {
  assert.deepEqual(chooseVersion({ cgroupVersion: 2, containerdVersion: "1.7.24" }), { version: "1.35.5" });
  assert.deepEqual(chooseVersion({ cgroupVersion: 1, containerdVersion: "1.7.24" }), {
    version: "1.34.3",
    note: "Kubernetes 1.35.5 needs cgroup v2, not v1, so the demo uses 1.34.3.",
  });
  assert.match(chooseVersion({ cgroupVersion: 2, containerdVersion: "1.6.20" }).note, /needs containerd 1.7/);
});

test("the API's address is neither reserved nor leased", () => {
  const chosen = chooseAddresses(NETWORK, "52:54:00:00:00:02 ipv4 192.168.122.253/24 other");
  assert.deepEqual(chosen, { gateway: "192.168.122.1", apiAddress: "192.168.122.252" });
  const small = '<network><ip address="10.0.0.1" prefix="29"><dhcp/></ip></network>';
  assert.equal(chooseAddresses(small, "").apiAddress, "10.0.0.6");
  assert.equal(chooseAddresses('<network><forward mode="bridge"/></network>', ""), undefined);
});

test("what libvirt lacks is named with its remedy", async () => {
  const prepare = (more) => Cleanup.around((cleanup) => prepareLibvirt({ ...settings, ...more }, cleanup));
  await assert.rejects(prepare(), /libvirt does not answer at test.*install and start/);
  fake("virsh", '[ "$3" = net-list ] && echo default');
  await assert.rejects(prepare({ network: "other" }), /net-start other/);
  await assert.rejects(prepare(), /cannot use KVM.*--no-acceleration/);
  await assert.rejects(prepare({ acceleration: false }), /install qemu-system/);

  const log = join(programs, "log");
  fake(
    "virsh",
    `case $3 in net-list) echo default;; net-dumpxml) echo '${NETWORK}';; net-update) echo "$5 $7" >>${log};; esac`,
  );
  await prepare();
  const reservation = '<host mac="02:6f:c0:a8:7a:fd" ip="192.168.122.253"/>';
  assert.equal(readFileSync(log, "utf8"), `add ${reservation}\ndelete ${reservation}\n`);
});

test("the image is kept only if its checksum is the published one", async () => {
  const ensure = () => ensureCloudImage(new AbortController().signal);
  const sum = `${createHash("sha512").update("image").digest("hex")}  debian-12-genericcloud-${ARCHITECTURE}.qcow2`;
  const serve = (content) =>
    fake("curl", `if [ "$7" = --output ]; then printf ${content} >"$8"; else echo '${sum}'; fi`);
  await assert.rejects(ensure(), /cannot fetch.*put a copy at/);
  serve("other");
  await assert.rejects(ensure(), /checksum/);
  serve("image");
  await ensure();
  fake("curl", "exit 1");
  assert.equal(readFileSync(await ensure(), "utf8"), "image");
});

test("a data folder that holds anything is refused, and an empty one is left empty", async () => {
  const folder = scratch();
  const fill = () => writeFileSync(join(folder, "master.key"), "");
  await Cleanup.around((cleanup) => DemoInstallation.create(folder, cleanup).then(fill));
  assert.deepEqual(readdirSync(folder), []);
  fill();
  await assert.rejects(
    Cleanup.around((cleanup) => DemoInstallation.create(folder, cleanup)),
    /is not empty/,
  );
  assert.deepEqual(readdirSync(folder), ["master.key"]);
});
