// A running agent with real dnf, on a Debian host that calls itself Rocky Linux.

import assert from "node:assert/strict";
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { AGENT_PATHS, AGENT_UNIT } from "../../libs/agent-package/layout.js";
import { gatewayOf, startHostWithoutAgent } from "../hosts/agent.js";
import { AS_ROCKY } from "../support/dnf-hosts.js";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { buildRpmRepository, RPM_KEY } from "../support/rpm-repository.js";
import { scratch } from "../support/scratch.js";

describe("an enrolled host with dnf", await withRealHosts("rpmbuild", "rpm"), () => {
  const lab = new Lab();
  let host;

  before(async () => {
    ({ host } = await startHostWithoutAgent(lab, "dnf", "dnf-plugins-core", "rpm", "createrepo-c", "gnupg"));
    await host.sh(`${AS_ROCKY}\n${RPM_KEY}`);
    await buildRpmRepository(host, "/srv/rpms", ["tool 1-1"]);
  });
  after(() => lab.stop());

  test("the agent reinstalls a removed package, and erasing the agent leaves that package installed", async () => {
    // The agent's rpm replaces the files that the host came with.
    const built = join(scratch(), "it's an agent.rpm");
    await lab.ok(["agent-package", built]);
    cpSync(built, await host.outside("/root/agent.rpm"));
    const folders = [AGENT_PATHS.node, AGENT_PATHS.bundle].map(dirname);
    await host.run(["rm", "-r", ...folders, AGENT_PATHS.command, `/usr/lib/systemd/system/${AGENT_UNIT}`]);
    // This host's rpm database does not know its shell.
    await host.sh("rpm --install --nodeps /root/agent.rpm");

    const repositories = { test: { url: "file:///srv/rpms", key: `${await host.sh("gpg --armor --export")}\n` } };
    const selector = { matchLabels: { "oakum/os-family": "rhel" } };
    await lab.applyProfile({ selector, repositories, packages: { tool: {} } }, "rhel");
    const gateway = gatewayOf(host);
    const { token } = await lab.json(["token", "create", "--name", "rocky"]);
    await host.sh(`OAKUM_JOIN_TOKEN=${token} oakum host enrol --hub ${gateway}:17443 --public-hub ${gateway}:17444`);
    await lab.waitForState({ name: "rocky" }, /^Converged/);

    await host.sh("rpm --erase tool");
    await eventually(() => host.sh("rpm --query tool"));
    await lab.waitForState({ name: "rocky" }, /^Converged/);

    assert.match(await host.sh("rpm --erase oakum-agent"), /package +tool/);
    assert.equal(
      await host.sh("rpm -q tool; systemctl is-active oakum-agent || ls /var/lib/oakum-agent"),
      "tool-1-1.noarch\ninactive\nhistory-mark\nlock\nnotes.json",
    );
  });
});
