// Starts hosts that have real dnf and rpm, and that identify as Rocky Linux. dnf 5 comes only with a Debian release
// whose systemd refuses cgroup v1, so these hosts do not boot. Each is a root file system in its own namespaces, with
// no systemd and no network but loopback.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { agentFiles } from "../../libs/agent-package/build.js";
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { tryRun } from "../../libs/base/programs.js";
import { debianRoot } from "./debian-roots.js";
import { hostScratch } from "./hosts.js";

const TOOLS = ["rpm", "createrepo-c", "gnupg", "curl", "iproute2"];
/** The Debian release and the packages for each major version of dnf. */
const ROOTS = {
  4: ["bookworm", ["dnf", "dnf-plugins-core", ...TOOLS]],
  5: ["forky", ["dnf5", "mount", ...TOOLS]],
};

/** This script runs as the first process of the new namespaces. */
const INIT_SCRIPT = `
# What the host writes stays in memory, as rpm spends most of its time on syncing the disk.
mount -t tmpfs tmpfs memory
mkdir memory/upper memory/work
mount -t overlay -o lowerdir=agent:base,upperdir=memory/upper,workdir=memory/work overlay root
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t tmpfs tmpfs dev
for device in null zero random urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
ln -s /proc/self/fd dev/fd
# bash stays as the first process, to reap orphaned processes.
exec chroot . bash -ec 'ip link set lo up; echo started; while :; do sleep 3600; done'`;

/**
 * Makes the host look like Rocky Linux. That includes turning off the plugin `local`, which only Debian turns on, and
 * which copies each package into a repository with no key.
 */
export const AS_ROCKY = `
rm /etc/os-release; printf 'ID="rocky"\\nID_LIKE="rhel centos fedora"\\nPRETTY_NAME="Rocky Linux"\\n' > /etc/os-release
mkdir -p /etc/rpm /etc/dnf/vars /etc/dnf/plugins /etc/yum.repos.d
echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros
echo 9 > /etc/dnf/vars/releasever
rpm --initdb
if [ -e /usr/bin/dnf5 ]; then
  ln -sf dnf5 /usr/bin/dnf
  printf '[main]\\nname=local\\nenabled=0\\n' > /etc/dnf/libdnf5-plugins/local.conf
else
  printf '[main]\\nenabled=1\\nlocklist=/etc/dnf/plugins/versionlock.list\\n' > /etc/dnf/plugins/versionlock.conf
  touch /etc/dnf/plugins/versionlock.list
  printf '[main]\\nenabled=0\\n[createrepo]\\nenabled=0\\n' > /etc/dnf/plugins/local.conf
fi`;

function writeUnder(root, path, content, mode = 0o644) {
  mkdirSync(dirname(join(root, path)), { recursive: true });
  writeFileSync(join(root, path), content, { mode });
}

async function addAgent(root) {
  for (const { path, content, mode } of await agentFiles()) writeUnder(root, path, content, mode);
  cpSync(process.execPath, join(root, AGENT_PATHS.node));
  mkdirSync(join(root, dirname(AGENT_PATHS.command)), { recursive: true });
  symlinkSync(AGENT_PATHS.launcher, join(root, AGENT_PATHS.command));
}

/** Starts a host with dnf 4 or dnf 5. The host ends with `stop`, or with this process. */
export async function startDnfHost(major) {
  const folder = hostScratch();
  for (const name of ["memory", "root"]) mkdirSync(join(folder, name));
  symlinkSync(await debianRoot(...ROOTS[major]), join(folder, "base"));
  await addAgent(join(folder, "agent"));

  const namespaces = ["--mount", "--pid", "--net", "--uts", "--ipc"];
  const unshareArgs = ["--pdeathsig=KILL", "unshare", ...namespaces, "--fork", "--kill-child"];
  const supervisor = spawn("setpriv", [...unshareArgs, "bash", "-ec", INIT_SCRIPT], {
    cwd: folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(supervisor, "exit");
  await Promise.race([once(supervisor.stdout, "data"), exited.then(() => assert.fail("the host did not start"))]);
  const init = readFileSync(`/proc/${supervisor.pid}/task/${supervisor.pid}/children`, "utf8").trim();

  const host = {
    init,
    try(argv, input) {
      const cleanEnv = ["env", "--ignore-environment", "PATH=/usr/sbin:/usr/bin", "HOME=/root"];
      return tryRun(["nsenter", `--target=${init}`, ...namespaces, "--root", "--wd", "--", ...cleanEnv, ...argv], {
        input,
      });
    },
    async sh(script) {
      const { code, stdout, stderr } = await host.try(["bash", "-euo", "pipefail", "-c", script]);
      assert.equal(code, 0, `${script}: ${stdout}${stderr}`);
      return stdout.trim();
    },
    put: (path, content) => writeUnder(`/proc/${init}/root`, path, content),
    stop() {
      supervisor.kill("SIGKILL");
      return exited;
    },
  };
  await host.sh(AS_ROCKY);
  await host.sh("oakum --version");
  return host;
}
