// Real hosts: containers of the local provider, and what they could leave behind on this machine.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { connect } from "node:net";
import { isRoot } from "../../libs/base/folders.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { findHostInit } from "../../services/provisioner/providers/local/enter.js";
import { eventually } from "./eventually.js";
import { belongsToAnotherTest, scratch } from "./scratch.js";
import { unless } from "./skip.js";
import { installForRealHosts, installProgram } from "./tools.js";

const BOOT_TIMEOUT_MS = 120_000;

/** Makes a temporary folder for real hosts' files, on a disk and not in memory. */
export const hostScratch = () => scratch(isRoot() ? "/var/tmp" : undefined);

/** Installs what real hosts need, and a program for the test if one is named. Resolves to options for `describe`. */
export async function withRealHosts(program, debianPackage) {
  const obstacle = await installForRealHosts(hostScratch());
  if (obstacle !== undefined || program === undefined) return unless(obstacle);
  return unless(await installProgram(program, debianPackage));
}

/** Returns an object through which a test acts inside one host. Its methods can be passed around unbound. */
function realHost(dataDir, name, address) {
  const host = {
    name,
    address,
    /** Resolves to the id, on this machine, of the host's first process. It changes with each boot. */
    init: () => findHostInit(dataDir, "default", name),

    /** Runs a program in the host. Resolves to `{ code, stdout, stderr }`. */
    async try(argv, input) {
      const env = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", TMPDIR: "/tmp", DEBIAN_FRONTEND: "noninteractive" };
      return tryRun(["nsenter", `--target=${await host.init()}`, "--all", "--", ...argv], { input, env });
    },

    /** Runs a program that must succeed. Resolves to its trimmed output. */
    async run(argv, input) {
      const { code, stdout, stderr } = await host.try(argv, input);
      assert.equal(code, 0, `${argv.join(" ")} on ${name}: ${stdout}${stderr}`);
      return stdout.trim();
    },

    sh: (script) => host.run(["bash", "-euo", "pipefail", "-c", script]),

    /** Writes a file, and makes its folders. */
    async put(path, content) {
      await host.run(["install", "-D", "--mode=644", "/dev/null", path]);
      await host.run(["dd", `of=${path}`, "status=none"], content);
    },

    /** Resolves to the path by which this machine reaches a path inside the host. */
    outside: async (path) => `/proc/${await host.init()}/root${path}`,

    install: (...packages) =>
      host.sh(`apt-get update -qq; apt-get install -qqy -oDPkg::Lock::Timeout=60 ${packages.join(" ")}`),

    /** Resolves to the installed version of a package, or to undefined. */
    async versionOf(packageName) {
      const { stdout } = await host.try(["dpkg-query", "--list", packageName]);
      return /^.i +\S+ +(\S+)/m.exec(stdout)?.[1];
    },

    async reboot() {
      const previousInit = await host.init();
      await host.try(["systemctl", "reboot"]);
      await host.booted(previousInit);
    },

    /** Waits until a later boot than that of `previousInit` has finished. */
    booted: (previousInit) =>
      eventually(async () => {
        const init = await host.init();
        assert.ok(init !== undefined && init !== previousInit);
        assert.match((await host.try(["systemctl", "is-system-running"])).stdout, /^(running|degraded)/);
      }, BOOT_TIMEOUT_MS),

    /** Starts a service that accepts connections on a port. */
    listenOn(port) {
      const server = `require("net").createServer((s) => s.on("error", () => {}).end()).listen(${port})`;
      return host.run(["systemd-run", `--unit=listen-${port}`, "/usr/lib/oakum-agent/node", "-e", server]);
    },

    /** Serves a folder over HTTP, and resolves to its URL inside the host. */
    async serve(folder, port) {
      const handler = `(request, response) => require("fs").createReadStream(${JSON.stringify(folder)} + request.url)
        .on("error", () => response.writeHead(404).end()).pipe(response)`;
      const server = `require("http").createServer(${handler}).listen(${port}, "127.0.0.1")`;
      await host.run(["systemd-run", `--unit=serve-${port}`, "/usr/lib/oakum-agent/node", "-e", server]);
      await eventually(async () => assert.ok(await host.reaches("127.0.0.1", port)));
      return `http://127.0.0.1:${port}`;
    },

    /** Resolves to whether the host can open a connection to an address. */
    async reaches(target, port) {
      const { code } = await host.try(["timeout", "2", "bash", "-c", `</dev/tcp/${target}/${port}`]);
      return code === 0;
    },
  };
  return host;
}

/** Resolves to the host of each machine. `flags` are those of `oakum get machines`, such as a selector. */
export async function realHosts(oakum, ...flags) {
  const machines = await oakum.list("machines", ...flags);
  return machines.map(({ metadata, status }) => realHost(oakum.dataDir, metadata.name, status.addresses[0]));
}

/** Connects from this machine to a port of a host. Resolves to `open`, `refused`, or `dropped` if nothing answers. */
export function probe(host, port) {
  return new Promise((resolve) => {
    const socket = connect({ host: host.address, port, timeout: 2_000 });
    function finish(state) {
      socket.destroy();
      resolve(state);
    }
    socket.on("connect", () => finish("open"));
    socket.on("error", () => finish("refused"));
    socket.on("timeout", () => finish("dropped"));
  });
}

/** Resolves to the front page of a host's web server. */
export async function pageOf(host) {
  const response = await fetch(`http://${host.address}/`, {
    headers: { connection: "close" },
    signal: AbortSignal.timeout(3_000),
  });
  return response.text();
}

/**
 * Returns the command line of each process of this machine, except the databases of tests that run beside this one.
 * A database is known by its working folder, which is `/` until it has read its arguments.
 */
function commandLines() {
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((pid) => {
      try {
        const line = readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ");
        const cwd = /^\S*\/postgres /.test(line) ? readlinkSync(`/proc/${pid}/cwd`) : "";
        return cwd === "/" || belongsToAnotherTest(cwd) ? [] : line;
      } catch {
        return [];
      }
    });
}

export const containerCount = () => commandLines().filter((line) => line.startsWith("systemd-nspawn")).length;

/** Kernel settings that all containers share with this machine, and that a host must therefore never change. */
const GLOBAL_SETTINGS = [
  "kernel/hostname",
  "kernel/pid_max",
  "kernel/panic_on_oops",
  "vm/overcommit_memory",
  "fs/file-max",
  "fs/protected_regular",
  "net/ipv4/ip_forward",
  "kernel/panic",
  "vm/panic_on_oom",
  "kernel/keys/root_maxkeys",
  "net/netfilter/nf_conntrack_max",
  "net/netfilter/nf_conntrack_buckets",
];

export function globalSettings() {
  const paths = GLOBAL_SETTINGS.map((name) => `/proc/sys/${name}`);
  return run(["grep", "", ...paths.filter((path) => existsSync(path))]);
}

/** Resolves to everything on this machine that hosts could leave behind or alter, for a comparison before and after. */
export async function footprint() {
  return {
    processes: commandLines().filter((line) =>
      /^(systemd-nspawn|unshare|\/usr\/lib\/systemd\/systemd |\S*\/postgres -D \/proc)|keeper\.js|launch\.cjs/.test(
        line,
      ),
    ),
    mounts: readFileSync("/proc/mounts", "utf8"),
    links: readdirSync("/sys/class/net"),
    cgroups: (await tryRun(["find", "/sys/fs/cgroup", "-name", "oakum-*"])).stdout,
    settings: await globalSettings(),
  };
}
