// What `oakum demo` prepares on this machine. Shell scripts stand in for virsh, genisoimage and curl, so nothing here
// reaches libvirt or the network.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, test } from "node:test";
import { ARCHITECTURE, ensureCloudImage } from "../../cli/commands/demo/cloud-image.js";
import { DemoInstallation } from "../../cli/commands/demo/installation.js";
import { prepareLibvirt } from "../../cli/commands/demo/libvirt.js";
import { Cleanup } from "../../cli/server/cleanup.js";
import { scratch } from "../support/scratch.js";

const NETWORK = `<network><ip address="192.168.122.1" netmask="255.255.255.0"><dhcp>
  <range start="192.168.122.2" end="192.168.122.254"/><host mac="52:54:00:00:00:01" ip="192.168.122.254"/>
</dhcp></ip></network>`;

const programs = scratch();
process.env.PATH = `${programs}:${process.env.PATH}`;
process.env.OAKUM_CACHE_DIR = scratch();

function fakeProgram(name, script) {
  writeFileSync(join(programs, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
}

function prepareAndCleanUp(change = {}) {
  const settings = { uri: "test:///default", network: "default", acceleration: true, ...change };
  return Cleanup.around((cleanup) => prepareLibvirt(settings, cleanup));
}

beforeEach(() => {
  for (const name of ["virsh", "genisoimage", "curl"]) fakeProgram(name, "exit 1");
});

test("whatever libvirt lacks is named, with its remedy", async () => {
  await assert.rejects(prepareAndCleanUp(), /libvirt does not answer at test.*install and start/);

  fakeProgram("virsh", '[ "$3" = net-list ] && echo default');
  await assert.rejects(prepareAndCleanUp({ network: "other" }), /net-start other/);
  await assert.rejects(prepareAndCleanUp(), /cannot use KVM.*--no-acceleration/);
  await assert.rejects(prepareAndCleanUp({ acceleration: false }), /install qemu-system/);
});

test("the API's address is reserved until the cleanup", async () => {
  const log = join(programs, "log");
  fakeProgram(
    "virsh",
    `case $3 in
      net-list) echo default;;
      net-dumpxml) echo '${NETWORK}';;
      net-update) echo "$5 $7" >>${log};;
    esac`,
  );

  await prepareAndCleanUp();
  const reservation = '<host mac="02:6f:c0:a8:7a:fd" ip="192.168.122.253"/>';
  assert.equal(readFileSync(log, "utf8"), `add ${reservation}\ndelete ${reservation}\n`);
});

test("the cloud image is cached only if its checksum is the published one", async () => {
  const digest = createHash("sha512").update("image").digest("hex");
  const publishedSum = `${digest}  debian-12-genericcloud-${ARCHITECTURE}.qcow2`;
  const serveImage = (content) =>
    fakeProgram("curl", `if [ "$7" = --output ]; then printf ${content} >"$8"; else echo '${publishedSum}'; fi`);
  const ensureImage = () => ensureCloudImage(new AbortController().signal);

  await assert.rejects(ensureImage(), /cannot fetch.*put a copy at/);
  serveImage("other");
  await assert.rejects(ensureImage(), /checksum/);
  serveImage("image");
  await ensureImage();

  fakeProgram("curl", "exit 1");
  assert.equal(readFileSync(await ensureImage(), "utf8"), "image");
});

test("a data folder that was empty is left empty", async () => {
  const folder = scratch();
  await Cleanup.around(async (cleanup) => {
    await DemoInstallation.create(folder, cleanup);
    writeFileSync(join(folder, "master.key"), "");
  });
  assert.deepEqual(readdirSync(folder), []);
});

test("a data folder that holds anything is refused, and left as it is", async () => {
  const folder = scratch();
  writeFileSync(join(folder, "master.key"), "");

  const creation = Cleanup.around((cleanup) => DemoInstallation.create(folder, cleanup));
  await assert.rejects(creation, /is not empty/);
  assert.deepEqual(readdirSync(folder), ["master.key"]);
});
