// systemd works out a boot with the units that the agent writes. Nothing is started.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { describe, test } from "node:test";
import { AGENT_UNIT, AGENT_UNIT_TEXT } from "../../libs/agent-package/layout.js";
import { tryRun } from "../../libs/base/programs.js";
import { API_VRRP, apiKeepalivedUnit } from "../../services/node-agent/agent/balancer/api-address-configs.js";
import { keepalivedUnit, NGINX, nginxUnit, VRRP } from "../../services/node-agent/agent/balancer/configs.js";
import { BOOT_UNIT } from "../../services/node-agent/agent/drivers/firewall/firewall.js";
import { UNIT_FOLDER } from "../../services/node-agent/agent/drivers/host/boot-unit.js";
import { KEEP_OFF } from "../../services/node-agent/agent/drivers/kernel/swap.js";
import { bootUnitFiles } from "../../services/node-agent/agent/drivers/pod-network/configs.js";
import { edited } from "../support/edit-text.js";
import { DEBIAN_NFTABLES_UNIT, RED_HAT_NFTABLES_UNIT } from "../support/nftables-units.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";

const OWN_FILES = {
  ...Object.fromEntries(
    [...BOOT_UNIT, ...KEEP_OFF, ...bootUnitFiles(undefined)].map(({ path, content }) => [
      relative(UNIT_FOLDER, path),
      content,
    ]),
  ),
  [AGENT_UNIT]: AGENT_UNIT_TEXT,
  [NGINX.unit]: nginxUnit("/bin/true"),
  [VRRP.unit]: keepalivedUnit("/bin/true"),
  [API_VRRP.unit]: apiKeepalivedUnit("/bin/true"),
};

/** Resolves to what systemd says of ordering cycles in a boot with these files, each unit enabled. */
async function findOrderingCycles(files) {
  const folder = scratch();
  function put(path, content) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  for (const [name, content] of Object.entries(files)) {
    put(name, content);
    const target = /^WantedBy=(.+)$/m.exec(content)?.[1];
    if (target) put(`${target}.d/enable-${name}.conf`, `[Unit]\nWants=${name}\n`);
  }
  const env = { SYSTEMD_UNIT_PATH: `${folder}:/usr/lib/systemd/system:/lib/systemd/system` };
  const { stderr } = await tryRun(["systemd-analyze", "verify", "--man=no", "multi-user.target"], { env });
  return stderr.split("\n").filter((line) => /ordering cycle/i.test(line));
}

describe("the order of a boot", unless(await installProgram("systemd-analyze", "systemd")), () => {
  const neighbours = {
    "no nftables.service": {},
    "Debian's nftables.service": { "nftables.service": DEBIAN_NFTABLES_UNIT },
    "Red Hat's nftables.service": { "nftables.service": RED_HAT_NFTABLES_UNIT },
  };
  for (const [name, files] of Object.entries(neighbours)) {
    test(`oakum's units make no cycle with ${name}`, async () => {
      assert.deepEqual(await findOrderingCycles({ ...OWN_FILES, ...files }), []);
    });
  }

  test("a firewall unit that comes before sysinit.target does make a cycle with Red Hat's nftables.service", async () => {
    const early = edited(OWN_FILES["oakum-firewall.service"], /^Before=.*/m, "$& sysinit.target");
    const files = { ...OWN_FILES, "oakum-firewall.service": early, "nftables.service": RED_HAT_NFTABLES_UNIT };
    assert.notDeepEqual(await findOrderingCycles(files), []);
  });
});
