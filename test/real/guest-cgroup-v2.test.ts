// The `local` provider under cgroup v2. Oakum runs as a service in an emulated guest, and its hosts run in that guest.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { ensureBaseImage } from "../../services/provisioner/providers/local/base-image.js";
import { bootGuest, GUEST_FILES, withGuests } from "../guests/guest.js";
import { writeFiles } from "../guests/roots.js";
import { EMULATION_TIMEOUT_MS } from "../guests/ssh.js";
import { eventually } from "../support/eventually.js";
import { hostScratch } from "../support/hosts.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

/** The hosts install nothing, so nothing has to answer at the mirror's address. */
const OAKUM_COMMAND = `#!/bin/sh
export OAKUM_CACHE_DIR=${GUEST_FILES}/cache OAKUM_DEBIAN_MIRROR=http://127.0.0.1:9/
export OAKUM_DATA_DIR=/var/lib/oakum OAKUM_CONFIG=/var/lib/oakum/client.yaml
exec ${GUEST_FILES}/node ${GUEST_FILES}/dist/cli/main.js "$@"
`;

const MANIFEST = documents(
  resource("Provider", "lab", { type: "local" }),
  profile({ files: { "/etc/motd": { content: "managed" } }, firewall: { allow: { http: { ports: [80] } } } }),
  resource("Machine", "small", { provider: "lab", profiles: ["web"], constraints: { cores: 1, memory: "512MiB" } }),
);

/** Collects oakum, its Node, and the root of its hosts, which would take too long to build under emulation. */
async function guestFiles() {
  const files = hostScratch();
  const images = join(files, "cache/images");
  mkdirSync(images, { recursive: true });
  const { folder } = await ensureBaseImage(new AbortController().signal, "bookworm");
  await run(["cp", "--archive", folder, images]);

  const parts = ["package.json", "dist", "node_modules", "proto"].map((name) => packageFile(name));
  await run(["cp", "--recursive", "--dereference", ...parts, files]);
  await run(["cp", process.execPath, join(files, "node")]);
  writeFiles(files, { oakum: OAKUM_COMMAND, "manifest.yaml": MANIFEST }, 0o755);
  return files;
}

describe("the local provider under cgroup v2", await withGuests(), () => {
  const step = sequentialTests(() => guest.sh("journalctl --unit oakum --lines 30"));
  let guest;

  const oakum = (command) => guest.sh(`${GUEST_FILES}/oakum ${command}`);
  const inHost = (script) => oakum(`local exec small -- sh -c '${script}'`);
  const limits = () => guest.sh("cd /sys/fs/cgroup/oakum-local-*; cat memory.max cpu.max pids.max");
  const converge = () => oakum(`apply -f ${GUEST_FILES}/manifest.yaml --wait --timeout 15m`);

  async function startOakum() {
    await guest.sh(`systemd-run --collect --unit oakum ${GUEST_FILES}/oakum up`);
    await eventually(() => oakum("get providers"), EMULATION_TIMEOUT_MS);
  }

  before(async () => {
    guest = await bootGuest(await guestFiles());
    assert.equal(await guest.sh("stat --file-system --format %T /sys/fs/cgroup"), "cgroup2fs");
    await startOakum();
  });
  after(() => guest?.stop());

  step("a host boots, converges, and is held to its constraints", async () => {
    await converge();
    assert.match(await inHost("cat /etc/motd; nft list ruleset"), /^managed.*comment "http"/s);
    assert.equal(await limits(), "536870912\n100000 100000\n4096");
  });

  step("it has the controllers that a kubelet needs", async () => {
    const controllers = (await inHost("cat /sys/fs/cgroup/cgroup.controllers")).split(" ");
    for (const name of ["cpu", "cpuset", "memory", "pids"]) assert.ok(controllers.includes(name), name);
  });

  const bootTime = () => inHost('cut --delimiter " " --fields 22 /proc/1/stat');

  step("it keeps running while systemd stops and starts oakum's service", async () => {
    const startedAt = await bootTime();
    await guest.sh("systemctl stop oakum");
    await startOakum();
    assert.equal(await bootTime(), startedAt);
  });

  step("it comes back from a reboot with the same limits", async () => {
    const startedAt = await bootTime();
    await guest.try(`${GUEST_FILES}/oakum local exec small -- systemctl reboot`);
    await eventually(async () => assert.notEqual(await bootTime(), startedAt), EMULATION_TIMEOUT_MS);
    await eventually(
      async () => assert.match(await inHost("nft list ruleset"), /comment "http"/),
      EMULATION_TIMEOUT_MS,
    );
    assert.equal(await limits(), "536870912\n100000 100000\n4096");
  });

  step("its cgroup, its link and its processes go with it", async () => {
    await oakum("machine remove small --yes --wait");
    const leftovers = "find /sys/fs/cgroup /sys/class/net -name 'oakum[-0-9]*'; pgrep systemd-nspawn || true";
    await eventually(async () => assert.equal(await guest.sh(leftovers), ""), 120_000);
  });
});
