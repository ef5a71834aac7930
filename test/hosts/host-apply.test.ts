// `oakum host plan|apply` on a real host with no agent running.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { probe, withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab, localCommands } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const REPOSITORY_KEY = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const UNSAFE_TEXTS = ["-rf", 'a"b', "a\nb", "../a", "/a/../b", "net.a/../b"];

/**
 * Each function returns a profile's spec with `text` in a field that reaches a command line, a path or a config file.
 */
const SENSITIVE_FIELDS = [
  (text) => ({ packages: { [text]: {} } }),
  (text) => ({ packages: { a: { version: text } } }),
  (text) => ({ services: { [text]: {} } }),
  (text) => ({ files: { [text]: { content: "" } } }),
  (text) => ({ files: { "/a": { content: "", owner: text } } }),
  (text) => ({ users: { [text]: {} } }),
  (text) => ({ users: { a: { groups: [text] } } }),
  (text) => ({ users: { a: { shell: text } } }),
  (text) => ({ users: { a: { sshKeys: [text] } } }),
  (text) => ({ sysctls: { [text]: "1" } }),
  (text) => ({ modules: [text] }),
  (text) => ({ hostname: text }),
  (text) => ({ repositories: { [text]: { url: "file:/a", key: REPOSITORY_KEY } } }),
  (text) => ({ repositories: { a: { url: text, key: REPOSITORY_KEY } } }),
  (text) => ({ firewall: { allow: { [text]: { ports: [1] } } } }),
];

const UNSAFE_SPECS = [
  ...SENSITIVE_FIELDS.flatMap((withText) => UNSAFE_TEXTS.map(withText)),
  { sysctls: { "net.a": "1\nkernel.b = 2" } },
  { repositories: { a: { url: "file:/a", key: REPOSITORY_KEY, suite: "a/\nTrusted: yes" } } },
];

describe("profiles applied on the host itself", await withRealHosts("gpg", "gnupg"), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let local;

  /** Applies a spec or a manifest that must fail with this exit code, and resolves to the errors. */
  async function applyFails(spec, code = 1) {
    const result = await local.run("apply", typeof spec === "string" ? spec : profile(spec));
    assert.equal(result.code, code, result.stderr);
    return result.stderr;
  }

  before(async () => {
    [host] = await lab.start(1);
    local = localCommands(host);
    await host.install("openssh-server", "sudo", "attr");
  });
  after(() => lab.stop());

  test("an enrolled host refuses a local apply, because its agent would undo it", async () => {
    assert.match(await applyFails({}, 2), new RegExp(`enrolled as ${host.name}`));
    await forgetAgent(host);
    assert.deepEqual(await local.apply({}), []);
  });

  test("the example's plan names every part, and changes nothing", async () => {
    const planned = await local.plan(readFileSync(packageFile("examples/host-profile.yaml"), "utf8"));
    for (const step of [
      "allow firewall node-ports",
      "blocked repository internal",
      "install package containerd",
      "write module /etc/modules-load.d/oakum.conf",
      "write sysctl /etc/sysctl.d/99-zz-oakum.conf",
      "write swap /etc/systemd/system/swap.d/oakum.conf",
      "write file /etc/chrony/conf.d/site.conf",
      "start service chrony",
    ]) {
      assert.ok(planned.includes(step), `${step} in ${planned.join(", ")}`);
    }
    assert.equal(await host.sh("nft list tables; ls /etc/sysctl.d | grep oakum || true"), "");
  });

  test("what a local apply has made is listed as left over", async () => {
    await local.apply({ files: { "/srv/kept": { content: "a" } } });
    assert.match(await host.sh("oakum host leftovers"), /^ {2}file +\/srv\/kept$/m);
  });

  test("users get their groups, sudo and exactly their keys, and keep their homes", async () => {
    await host.sh("for k in old new; do ssh-keygen -q -t ed25519 -N '' -f /root/$k; done");
    const [oldKey, newKey] = await Promise.all(["old", "new"].map((name) => host.sh(`cat /root/${name}.pub`)));
    const ssh = ["ssh", "-oStrictHostKeyChecking=no", "-oBatchMode=yes"];
    const login = (key, command) => host.try([...ssh, "-i", `/root/${key}`, "A.da@127.0.0.1", command]);
    const ada = (user) => ({ users: { "A.da": user } });

    await local.apply(ada({ groups: ["adm", "deploy"], sudo: true, sshKeys: [oldKey] }));
    assert.equal((await login("old", "id -Gn; sudo whoami; echo $SHELL")).stdout, "A.da adm deploy\nroot\n/bin/bash\n");

    // A group that was added by hand stays, but a key that was added by hand is removed.
    await host.sh(`usermod -aG video A.da; echo '${oldKey}' >> ~A.da/.ssh/authorized_keys; touch ~A.da/thesis`);
    await local.apply(ada({ groups: ["adm"], shell: "/bin/sh", sshKeys: newKey }));
    assert.equal((await login("old", "true")).code, 255);
    assert.equal((await login("new", "id -Gn; sudo -n whoami; echo $SHELL")).stdout, "A.da adm video\n/bin/sh\n");

    await local.apply(ada({ sshKeys: newKey }));
    assert.equal((await login("new", "id -Gn")).stdout, "A.da video\n");
    await local.apply(ada({ sshKeys: [] }));
    assert.equal((await login("new", "true")).code, 255);

    // The agent does not write keys through a link that the user has made.
    await host.sh("mkdir -p /root/.ssh; mv ~A.da/.ssh ~A.da/.was; su A.da -c 'ln -s /root/.ssh ~/.ssh'");
    assert.match(await applyFails(ada({ sshKeys: [oldKey] })), /\/home\/A.da\/.ssh is a link that a user controls/);
    assert.equal(await host.sh("ls /root/.ssh | grep authorized || true"), "");

    await host.sh("loginctl terminate-user A.da || true; while pgrep -u A.da; do sleep 0.1; done");
    await local.apply(ada({ state: "absent" }));
    assert.equal(await host.sh("getent passwd A.da || ls /home/A.da"), "thesis");
  });

  test("a replaced file keeps its SELinux label, and a refused one is never put in place", async () => {
    const label = "system_u:object_r:httpd_config_t:s0";
    await host.sh(`echo old > /srv/labelled; setfattr -n security.selinux -v ${label} /srv/labelled`);
    await local.apply({ files: { "/srv/labelled": { content: "new" } } });
    assert.equal(
      await host.sh("cat /srv/labelled; getfattr --only-values -n security.selinux /srv/labelled"),
      `new${label}`,
    );

    const sudoers = profile({
      files: { "/etc/sudoers.d/x": { content: "nonsense here\n", check: ["visudo", "-cf", "DRAFT"] } },
    });
    assert.match(await applyFails(sudoers.replace('"DRAFT"', "{}")), /\/etc\/sudoers.d\/x:1:\d+: syntax error/);
    assert.equal(await host.sh("ls -A /etc/sudoers.d"), "README");
  });

  test("files that are checked in place go in together, and are put back even if oakum dies in the check", async () => {
    const pair = (a, b, check = ["cmp", "/srv/a", "/srv/b"]) => ({
      files: { "/srv/a": { content: a, check }, "/srv/b": { content: b, check } },
    });
    await local.apply(pair("1", "1"));
    await local.apply(pair("2", "2"));
    assert.match(await applyFails(pair("3", "4")), /differ/);
    assert.equal(await host.sh("cat /srv/a /srv/b"), "22");

    // This check kills oakum, which leaves the new files in place. The next run puts the old ones back.
    await local.run("apply", profile(pair("5", "5", ["sh", "-c", "kill -9 $PPID"]))).catch(() => {});
    assert.equal(await host.sh("cat /srv/a /srv/b"), "55");
    await local.apply({});
    assert.equal(await host.sh("cat /srv/a /srv/b; ls -A /srv | grep oakum || true"), "22");
  });

  test("shell syntax in a path or content stays text", async () => {
    const content = "'\"`touch /run/planted`\n$(touch /run/planted)\n\\0-";
    const path = "/srv/-x/-- 'a' \"b\" $(touch planted);*";
    const secret = resource("Secret", "s", { data: { k: content } });
    const files = {
      [path]: { content, check: ["test", "-s", "{}"] },
      "/srv/{} $&": { secret: { name: "s", key: "k" } },
    };
    await local.apply(documents(secret, profile({ files })));
    assert.deepEqual(await host.run(["cat", path]), content);
    assert.deepEqual(await host.run(["cat", "/srv/{} $&"]), content);
    assert.equal(await host.sh("find / -xdev -name planted; ls /run | grep planted || true"), "");
  });

  test("quotes, newlines, a leading dash and .. are refused in names, versions and addresses", async () => {
    const batchSize = 10;
    for (let start = 0; start < UNSAFE_SPECS.length; start += batchSize) {
      const batch = UNSAFE_SPECS.slice(start, start + batchSize);
      const manifest = batch.map((spec, index) => profile(spec, `p${index}`)).join("\n---\n");
      const problems = await applyFails(manifest, 2);

      // Each profile takes one line, and so does the separator after it.
      for (const [index, spec] of batch.entries()) {
        assert.match(problems, new RegExp(`^<stdin>:${2 * index + 1}:`, "m"), JSON.stringify(spec));
      }
    }
  });

  const bootSettings = {
    hostname: "Web-1.example.com",
    sysctls: { "net.ipv4.ip_unprivileged_port_start": "80", "net/ipv4/ip_local_port_range": "20000  30000" },
    swap: "disabled",
    firewall: { allow: { ssh: { ports: [22] } } },
  };

  test("sysctls, the host name, the guard against swap and the rules survive a reboot, and fstab is not touched", async () => {
    const fstab = "/swapfile none swap sw 0 0\ntmpfs /srv/swapdata tmpfs defaults 0 0";
    await host.put("/etc/fstab", `${fstab}\n`);
    await host.put("/etc/systemd/system/extra.swap", "[Swap]\nWhat=/extra\n[Install]\nWantedBy=swap.target\n");
    await host.sh("echo '192.0.2.1 web-1-db # theirs' >> /etc/hosts; systemctl enable extra.swap");
    const hostsFile = await host.sh("cat /etc/hosts");

    assert.match(await applyFails({ firewall: {} }), /would close port 22, on which sshd listens/);
    await local.apply(bootSettings);
    await host.reboot();

    assert.deepEqual(await local.plan(bootSettings), []);
    assert.equal(await host.sh("hostname; sysctl -n net.ipv4.ip_local_port_range"), "web-1.example.com\n20000\t30000");
    assert.equal(await host.sh("cat /etc/hosts"), `${hostsFile}\n127.0.1.1 web-1.example.com web-1 # oakum`);
    assert.equal(await probe(host, 22), "open");
    assert.equal(await probe(host, 23), "dropped");
    assert.equal(await host.sh("cat /etc/fstab; findmnt -no TARGET /srv/swapdata"), `${fstab}\n/srv/swapdata`);
    // A container has no swap, so this shows only that systemd has the guard on the unit and that its condition fails.
    assert.equal(
      await host.sh("systemctl show --value -p DropInPaths extra.swap"),
      "/etc/systemd/system/swap.d/oakum.conf",
    );
    assert.match((await host.try(["systemd-analyze", "condition", "--unit=extra.swap"])).stderr, /oakum.conf failed/);
    assert.match(await host.sh("systemctl show --value -p Wants sysinit.target"), /oakum-swapoff/);
  });

  test("what a container cannot do is reported, and what is no longer declared is released", async () => {
    const problems = await applyFails({
      ...bootSettings,
      swap: "enabled",
      modules: ["no-such"],
      sysctls: { "net.ipv4.nonsense": "1" },
    });
    for (const cause of [
      /swap \*: a container shares/,
      /module no_such: a container shares/,
      /this kernel has no such setting/,
    ]) {
      assert.match(problems, cause);
    }

    await local.apply({ firewall: { state: "absent" } });
    assert.equal(
      await host.sh("find /etc -name '*oakum*' -type f | grep -v 'oakum-network\\|50oakum' || true; nft list tables"),
      "",
    );
    assert.equal(await host.sh("hostname; sysctl -n net.ipv4.ip_unprivileged_port_start"), "web-1.example.com\n80");
  });

  test("apply works without systemd, as long as the profile needs none", async () => {
    const applyWithoutSystemd = (spec) =>
      host.try(["unshare", "--mount", "sh", "-c", "mount -t tmpfs none /run && oakum host apply -f -"], profile(spec));
    const spec = {
      ...bootSettings,
      packages: { hello: {} },
      files: { "/srv/plain": { content: "x", restart: "ssh" } },
      users: { bob: {} },
    };

    const { code, stderr } = await applyWithoutSystemd(spec);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /without systemd, nothing loads/);
    assert.equal((await applyWithoutSystemd(spec)).stdout, "No changes.\n");
    assert.match(
      (await applyWithoutSystemd({ services: { ssh: {} } })).stderr,
      /service ssh: systemd does not run on this host/,
    );
    assert.equal(await host.sh("hello; cat /srv/plain"), "Hello, world!\nx");
  });

  test("a change that stops a service from starting is rolled back, and the run fails with the cause", async () => {
    const app = (command) => ({
      files: {
        "/etc/systemd/system/app.service": { content: `[Service]\nType=exec\nExecStart=${command}\n`, restart: "app" },
      },
      services: { app: {} },
      startupTimeout: "1s",
    });

    await local.apply(app("sleep 1000"));
    assert.match(await applyFails(app("/no/such/program")), /service app: .*the host has gone back/);
    assert.equal(await host.sh("systemctl is-active app"), "active");
    assert.deepEqual(await local.apply(app("sleep 1000")), []);
  });
});
