// Sysctls and files on one real host. Only sysctls of the host's own network namespace are used.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { run } from "../../libs/base/programs.js";
import { eventually } from "../support/eventually.js";
import { localRuns } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";

const BOOT_FILE = "/etc/sysctl.d/99-zz-oakum.conf";

describe("sysctls and files on an untidy host", await withRealHosts("chattr", "e2fsprogs"), () => {
  const lab = new Lab();
  let host;
  let local;

  /** Applies a spec, asserts that a second apply changes nothing, and resolves to the changes of the first. */
  async function settle(spec) {
    const changes = await local.apply(spec);
    assert.deepEqual(await local.apply(spec), []);
    return changes;
  }

  const readSysctl = async (name) => (await host.run(["sysctl", "-n", name])).replaceAll("\t", " ");
  const bootLines = async () => (await host.run(["cat", BOOT_FILE])).split("\n").slice(1);
  const chattr = async (flag, path) => run(["chattr", flag, await host.outside(path)]);

  /** Bind-mounts a file with this content at `path`, as a container runtime would. Resolves to the mount's source. */
  async function mountFile(path, content) {
    const source = `/srv/mounted${path}`;
    await host.put(source, content);
    await host.sh(`[ -e ${path} ] || install -D /dev/null ${path}; mount --bind ${source} ${path}`);
    return source;
  }

  before(async () => {
    [host] = await lab.start(1);
    local = localRuns(host);
  });
  after(() => lab.stop());

  test("the agent gets a profile with sysctls to Ready, and repairs a mounted file as soon as it changes", async () => {
    const source = await mountFile("/etc/watched.conf", "old\n");
    const files = { "/etc/watched.conf": { content: "new\n" } };
    await lab.convergeProfile({ files, sysctls: { "net.ipv4.tcp_syn_retries": "0x4" } });
    assert.deepEqual(await bootLines(), ["net.ipv4.tcp_syn_retries = 0x4"]);

    // No pass is due for two minutes, so only a watch can find these in time.
    for (const path of ["/etc/watched.conf", source]) {
      await host.sh(`echo drifted > ${path}`);
      await eventually(async () => assert.equal(await host.run(["cat", source]), "new"), 60_000);
    }
    await lab.convergeProfile({});
  });

  describe("with no agent", () => {
    before(() => forgetAgent(host));

    test("sysctls settle however they are spelt, and the boot file sets the same values", async () => {
      await host.sh("ip link add lan.7 type veth peer name wan.7");

      // Each row has a name, the value as declared, and the value as the kernel shows it.
      const cases = [
        ["net.ipv4.ip_local_reserved_ports", "30002,30000,30001,8080,30001-30005", "8080,30000-30005"],
        ["net.ipv4.tcp_fastopen", "0x403", "1027"],
        ["net.ipv4.tcp_fin_timeout", "030", "24"],
        ["net.ipv4.ip_local_port_range", " 20000 \t 0x7530", "20000 30000"],
        ["net.ipv6.conf.default.router_solicitations", "-0x1", "-1"],
        ["net.ipv4.conf.lan/7.rp_filter", "2", "2"],
        ["net/ipv4/conf/lan.7/arp_ignore", "1", "1"],
        // Turning forwarding on turns accept_redirects off, so the order of these two matters.
        ["net.ipv4.conf.all.accept_redirects", "1", "1"],
        ["net.ipv4.ip_forward", "1", "1"],
      ];
      const sysctls = Object.fromEntries(cases.map(([name, value]) => [name, value]));
      const readAll = () => Promise.all(cases.map(([name]) => readSysctl(name)));
      const expected = cases.map(([, , value]) => value);

      await settle({ sysctls: { ...sysctls, "net.ipv4.conf.wan.7.rp_filter": "1" } });
      assert.deepEqual(await readAll(), expected);
      assert.equal(await readSysctl("net/ipv4/conf/wan.7/rp_filter"), "1");

      await host.sh("sysctl -qw net.ipv4.ip_forward=0 net.ipv4.tcp_fastopen=1 net.ipv4.conf.lan/7.rp_filter=0");
      await host.run(["/lib/systemd/systemd-sysctl", BOOT_FILE]);
      assert.deepEqual(await readAll(), expected);
    });

    test("a value that the kernel has already, or the start of its vector, is not set again", async () => {
      await host.sh("sysctl -qw net.ipv4.tcp_rmem='8192 65536 131072' net.ipv4.ip_default_ttl=64");
      const sysctls = { "net.ipv4.tcp_rmem": "8192 65536", "net.ipv4.ip_default_ttl": "0x40" };
      assert.deepEqual(await local.apply({ sysctls }), [`write sysctl ${BOOT_FILE}`]);
      await settle({ sysctls: { "net.ipv4.tcp_rmem": "4096", "net.ipv4.ip_local_reserved_ports": "" } });
      assert.equal(await readSysctl("net.ipv4.tcp_rmem"), "4096 65536 131072");
      assert.equal(await readSysctl("net.ipv4.ip_local_reserved_ports"), "");
    });

    test("values that the kernel rounds, rewords or hides settle, and their drift is still found", async () => {
      const sysctls = {
        // The kernel keeps these milliseconds as ticks.
        "net.ipv4.icmp_ratelimit": "1001",
        "net.ipv6.conf.lo.stable_secret": "2001:db8::1",
        "net.ipv4.tcp_fastopen_key": "1-2-3-4",
        "net.ipv4.route.flush": "1",
      };
      await settle({ sysctls });
      assert.equal(await readSysctl("net.ipv4.tcp_fastopen_key"), "00000001-00000002-00000003-00000004");
      const rounded = await readSysctl("net.ipv4.icmp_ratelimit");

      await host.sh("sysctl -qw net.ipv4.icmp_ratelimit=2000");
      const { stdout, stderr } = await local.run("apply", profile({ sysctls }));
      assert.deepEqual(
        JSON.parse(stdout).changes.map(({ target }) => target),
        ["net.ipv4.icmp_ratelimit"],
      );
      // A kernel with 1000 ticks a second has nothing to round.
      assert.equal(`${stdout}${stderr}`.includes(`the kernel keeps 1001 as ${rounded}`), rounded !== "1001");
    });

    test("sysctls that fail stop no other, change nothing, and stay out of the boot file", async () => {
      await local.apply({ sysctls: { "net.ipv4.tcp_fin_timeout": "30" } });
      const buffers = await readSysctl("net.ipv4.tcp_wmem");
      const problems = await local.fails({
        sysctls: {
          "net.ipv4": "1",
          "net.ipv4.ip_default_ttl": "32 33",
          "net.ipv4.nonsense": "1",
          "net.ipv4.tcp_congestion_control": "nonsense",
          "net.ipv4.tcp_fin_timeout": "+30",
          "net.ipv4.tcp_keepalive_probes": "4",
          "net.ipv4.tcp_wmem": "5000 lots",
        },
      });

      assert.match(problems, /net.ipv4: it is a group of settings/);
      assert.match(problems, /ip_default_ttl: it holds 1 number/);
      assert.match(problems, /ipv4.nonsense: this kernel has no such setting/);
      assert.match(problems, /tcp_congestion_control: the kernel does not know "nonsense"/);
      assert.match(problems, /tcp_fin_timeout: the kernel refuses the value "\+30"/);
      assert.match(problems, /tcp_wmem: the kernel refuses the value/);
      assert.equal(await readSysctl("net.ipv4.tcp_keepalive_probes"), "4");
      assert.equal(await readSysctl("net.ipv4.tcp_wmem"), buffers);
      assert.deepEqual(await bootLines(), ["net.ipv4.tcp_fin_timeout = 30", "net.ipv4.tcp_keepalive_probes = 4"]);
    });

    test("a mounted file is written in place, with shorter content, its mode and its owner", async () => {
      const source = await mountFile("/etc/app.conf", "a text that is longer than the new one\n");
      await settle({ files: { "/etc/app.conf": { content: "short\n", mode: "0640", owner: "www-data" } } });
      assert.equal(await host.sh(`cat ${source}; stat -c '%a %U' ${source}`), "short\n640 www-data");
      assert.equal(await host.sh("find /etc -maxdepth 1 -name '.oakum-*'"), "");
    });

    test("the host name is set although /etc/hosts and /etc/hostname are mounted", async () => {
      const hosts = await mountFile("/etc/hosts", `${await host.sh("cat /etc/hosts")}\n`);
      const hostname = await mountFile("/etc/hostname", "a-rather-long-name\n");
      await settle({ hostname: "web" });
      assert.equal(await host.sh(`hostname; cat ${hostname}; tail -1 ${hosts}`), "web\nweb\n127.0.1.1 web # oakum");
    });

    test("checks guard a mounted file, also in a folder that is read-only", async () => {
      await host.sh("mkdir /srv/ro; touch /srv/ro/{draft,whole}; mount --bind -o ro /srv/ro /srv/ro");
      const paths = ["/etc/draft", "/srv/ro/draft", "/etc/whole", "/srv/ro/whole"];
      for (const path of paths) await mountFile(path, "good: old\n");
      const declared = (content, mode) => {
        const check = (path) => ["grep", "-q", "good", path.endsWith("draft") ? "{}" : path];
        return { files: Object.fromEntries(paths.map((path) => [path, { content, mode, check: check(path) }])) };
      };

      const contentsAndModes = () => Promise.all(paths.map((path) => host.sh(`cat ${path}; stat -c %a ${path}`)));

      assert.equal((await local.fails(declared("bad\n", "0664"))).match(/refuses it/g).length, 4);
      assert.deepEqual(await contentsAndModes(), Array(4).fill("good: old\n644"));
      await settle(declared("good\n", "0664"));
      assert.deepEqual(await contentsAndModes(), Array(4).fill("good\n664"));
    });

    test("a trial that fails puts a mounted file back", async () => {
      const source = await mountFile("/etc/tried.conf", "good\n");
      const spec = { probes: { app: { run: ["grep", "-q", "good", "/etc/tried.conf"] } }, startupTimeout: "1s" };
      await local.apply(spec);
      const files = { "/etc/tried.conf": { content: "bad, and longer\n", mode: "0664" } };
      assert.match(await local.fails({ ...spec, files }), /the host has gone back/);
      assert.equal(await host.sh(`cat ${source}; stat -c %a ${source}`), "good\n644");
    });

    test("what cannot be written or removed is explained, stays whole, and stops no other file", async (t) => {
      await mountFile("/srv/stuck/mounted", "old");
      await mountFile("/srv/stuck/read-only", "old");
      await host.sh(`cd /srv/stuck; mount -o remount,bind,ro read-only
        mkdir sealed locked small; printf old | tee immutable locked/inside
        mount -t tmpfs -o ro none sealed
        mount -t tmpfs -o size=4k none small; printf old > small/file; touch full; mount --bind small/file full`);
      for (const path of ["/srv/stuck/immutable", "/srv/stuck/locked"]) {
        await chattr("+i", path);
        t.after(() => chattr("-i", path));
      }

      const problems = await local.fails({
        files: {
          "/srv/stuck/mounted": { state: "absent" },
          "/srv/stuck/read-only": { content: "new", check: ["true"] },
          "/srv/stuck/sealed/folder/new": { content: "new" },
          "/srv/stuck/immutable": { content: "new", check: ["test", "1"] },
          "/srv/stuck/full": { content: "x".repeat(100_000) },
          "/srv/stuck/locked/inside": { content: "new" },
        },
      });

      assert.match(problems, /mounted is a mount point, which cannot be removed; unmount it/);
      assert.match(problems, /read-only is on a read-only mount/);
      assert.match(problems, /folder\/new is on a read-only mount/);
      assert.match(problems, /immutable or its folder is immutable or append-only/);
      assert.match(problems, /there is no room for \/srv\/stuck\/full/);
      assert.equal(await host.sh("cd /srv/stuck; cat mounted read-only immutable full"), "old".repeat(4));
      assert.equal(await host.sh("cat /srv/stuck/locked/inside; find /srv/stuck -name '.oakum-*'"), "new");
    });

    test("folders that are made in a home belong to its user, and others to root", async () => {
      await host.sh(`mkdir /srv/people; ln -s /srv/people /people; useradd -m -d /people/bob -g users bob
        useradd -M homeless; install -d -o bob /srv/bobs; install -d -o bob -g adm -m 2755 /people/bob/team`);
      const files = {
        "/home/ada/.config/tool/rc": { content: "", owner: "ada" },
        "/home/ada/.local/roots": { content: "" },
        "/people/bob/.config/rc": { content: "" },
        "/people/bob/team/docs/a": { content: "" },
        "/home/homeless/bin/a": { content: "" },
        "/srv/bobs/data/a": { content: "", owner: "bob" },
        "/etc/adas/a": { content: "", owner: "ada" },
        "/var/www/html/a": { content: "", owner: "www-data" },
      };

      await settle({ users: { ada: {} }, files });
      const owners = {
        "/home/ada/.config": "ada:ada",
        "/home/ada/.config/tool": "ada:ada",
        "/home/ada/.local": "ada:ada",
        "/home/ada/.local/roots": "root:root",
        "/people/bob/.config": "bob:users",
        "/people/bob/team/docs": "bob:adm",
        "/home/homeless": "homeless:homeless",
        "/home/homeless/bin": "homeless:homeless",
        "/srv/bobs/data": "root:root",
        "/etc/adas": "root:root",
        "/var/www": "root:root",
      };
      const listing = await host.run(["stat", "-c", "%n %U:%G", ...Object.keys(owners)]);
      assert.deepEqual(Object.fromEntries(listing.split("\n").map((line) => line.split(" "))), owners);
      await host.run(["runuser", "-u", "ada", "--", "mkdir", "/home/ada/.config/other"]);
    });

    test("a user's link in their home gets them no folder elsewhere", async () => {
      await host.sh("useradd -m eve; mkdir /srv/private; runuser -u eve -- ln -s /srv/private /home/eve/.config");
      const files = { "/home/eve/.config/tool/rc": { content: "", owner: "eve" } };
      assert.match(await local.fails({ files }), /\/home\/eve\/.config is a link that a user controls/);
      assert.equal(await host.sh("stat -c %U /srv/private; ls -A /srv/private"), "root");
    });
  });
});
