// The printed command with real rpm and dnf, on a Debian host that calls itself Rocky Linux.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { OWN_ARCHITECTURE } from "../../libs/agent-package/portable-node.js";
import { release } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { enrolmentCommand } from "../hosts/agent.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { debianTool } from "../support/tools.js";

/**
 * Returns a script that makes the host look like Rocky Linux. rpm does not know what dpkg has installed, so a dummy
 * package provides what the agent `requires`, except libatomic. That moves into a package of its own in /srv/rpms.
 */
const disguiseAsRocky = (requires) => `
rm -r /usr/lib{,exec}/oakum-agent ${AGENT_PATHS.command} ${AGENT_PATHS.unit} /etc/os-release
printf 'ID="rocky"\\nID_LIKE="rhel centos fedora"\\nVERSION_ID="9.6"\\nPRETTY_NAME="Rocky Linux"\\n' >/etc/os-release
mkdir -p /etc/rpm /etc/dnf/vars /etc/yum.repos.d /srv/rpms
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
echo 9 >/etc/dnf/vars/releasever
rpm --initdb
build() {
  printf 'Name: %s\\nVersion: 1\\nRelease: 1\\nSummary: t\\nLicense: none\\nAutoReq: no\\nProvides: %s\\n%%description\\nt\\n%b\\n' "$@" >/tmp/t.spec
  rpmbuild -bb --quiet --define '_rpmdir /srv/rpms' --define '_build_id_links none' --define '__os_install_post %{nil}' /tmp/t.spec
}
build system '${requires.filter((name) => /^(lib(?!atomic)|\/)/.test(name)).join(" ")}' %files
rpm --install /srv/rpms/*/system-*.rpm
library=$(echo /usr/lib/*/libatomic.so.1)
build libatomic 'libatomic.so.1()(64bit)' "%install\\ninstall -D $library %{buildroot}$library\\n%files\\n$library"
rm $library*
ldconfig
createrepo_c --quiet /srv/rpms`;

describe("the agent's rpm", await withRealHosts("rpmbuild", "rpm"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  const rocky = { name: "rocky" };
  let host;
  let command;

  before(async () => {
    [host] = await lab.start(1);
    await host.install("curl", "dnf", "rpm", "createrepo-c", "libatomic1");
    await forgetAgent(host);

    // Node needs libatomic from 25 on.
    const node = join(scratch(), "node");
    copyFileSync(process.execPath, node);
    await run([(await debianTool("patchelf", "patchelf")).path, "--add-needed", "libatomic.so.1", node]);
    const rpm = join(lab.dataDir, "agent-builds", `oakum-agent-${release()}-${OWN_ARCHITECTURE}.rpm`);
    await lab.ok(["agent-package", rpm, "--node", node]);
    await host.sh(disguiseAsRocky((await run(["rpm", "--query", "--package", "--requires", rpm])).split("\n")));

    command = await enrolmentCommand(lab, host, "--name", rocky.name);
  });
  after(() => lab.stop());

  test("is not installed while dnf cannot get a library that its Node needs", async () => {
    const { stderr } = await host.try(["sh", "-c", command]);
    assert.match(stderr, /the agent needs libatomic\.so\.1\(\)\(64bit\), which dnf cannot install/);
    assert.notEqual((await host.try(["rpm", "--query", "oakum-agent"])).code, 0);
  });

  test("is installed with that library once a repository has it, with the same token", async () => {
    await host.put("/etc/yum.repos.d/test.repo", "[test]\nbaseurl=file:///srv/rpms\ngpgcheck=0\n");
    await host.sh(command);
    await lab.waitForState(rocky, /^Converged/);
    await host.sh("rpm --query libatomic");
    assert.equal(
      await host.sh("readlink /proc/$(systemctl show --value -p MainPID oakum-agent)/exe"),
      AGENT_PATHS.node,
    );
  });

  test("is repaired by the printed command", async () => {
    await host.sh(`systemctl stop oakum-agent; rm ${AGENT_PATHS.bundle}`);
    assert.match(await host.sh(command), /stays enrolled/);
    await host.sh("rpm --verify oakum-agent; systemctl is-active oakum-agent");
    await lab.waitForState(rocky, /^Converged/);
  });

  test("leaves none of its programs when it is erased", async () => {
    await host.sh("rpm --erase oakum-agent; [ ! -e /usr/lib/oakum-agent ]; [ ! -e /usr/libexec/oakum-agent ]");
  });
});
