// Templates, Secrets and the newer building blocks on real hosts whose agents run under a hub.

import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

/** Both passwords have this in them, whatever quoting does to the rest. */
const MARK = "pl4nted";
const secretOf = (version) => resource("Secret", "vault", { data: { password: `${MARK}-${version}` } });
const secrets = { password: { name: "vault", key: "password" } };

describe("templates and building blocks under a hub", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let hosts;
  /** Everything that commands have printed, in which no Secret may be. */
  const printed = [];

  before(async () => {
    hosts = await lab.start(2);
  });
  after(() => lab.stop());

  async function run(args, input) {
    const { stdout, stderr } = await lab.run(args, input);
    printed.push(stdout, stderr);
    return stdout + stderr;
  }

  async function planInAllFormats(manifest) {
    for (const format of ["json", "markdown"]) await run(["plan", "-f", "-", "-o", format], manifest);
    return run(["plan", "-f", "-"], manifest);
  }

  async function printAllAbout({ name }) {
    for (const subject of [
      ["get", "host", name],
      ["get", "host", name, "--effective"],
      ["get", "hostprofiles"],
      ["events"],
    ]) {
      await run([...subject, "-o", "yaml"]);
    }
    for (const args of [
      ["status", "shop"],
      ["why", "cluster", "shop"],
      ["logs", name, "--lines", "1000"],
    ])
      await run(args);
  }

  // The command records every command line on the host, its own included, while it runs.
  const recordCommandLines = "cat /proc/[0-9]*/cmdline >> /srv/command-lines 2>/dev/null; cat > /srv/input";
  const withSecrets = {
    secrets,
    files: {
      "/srv/env": { template: "PASSWORD={{ secrets.password }}\n" },
      "/srv/readable": { secret: secrets.password, mode: "0644" },
      "/etc/default/login-helper": { mode: "0640", blocks: { login: { template: "{{ secrets.password | quote }}" } } },
    },
    commands: {
      store: {
        run: ["sh", "-c", recordCommandLines],
        unless: ["sh", "-c", 'test "$(cat /srv/input)" = "$PASSWORD"'],
        environment: { PASSWORD: "{{ secrets.password }}" },
        input: "{{ secrets.password }}",
      },
    },
    debconf: { "app/password": { type: "password", value: "{{ secrets.password }}" } },
  };

  test("a Secret reaches files, a command and debconf, and follows a change", async () => {
    for (const version of ["a", "b"]) {
      const manifest = documents(secretOf(version), profile(withSecrets));
      assert.match(await planInAllFormats(manifest), /^\/srv\/env on \S+, \S+:\n\(not shown: it uses a Secret\)$/m);
      await lab.converge(manifest);

      const found = await hosts[0].sh(`stat -c %a /srv/env; cat /srv/env; grep -v oakum /etc/default/login-helper
        cat /srv/input; echo; echo GET app/password | debconf-communicate`);
      const password = `${MARK}-${version}`;
      assert.deepEqual(found.split("\n"), ["600", `PASSWORD=${password}`, `'${password}'`, password, `0 ${password}`]);
    }
    await printAllAbout(hosts[0]);
  });

  test("a plan does not show the Secret among the lines that go", async () => {
    const files = {
      "/srv/env": { content: "" },
      "/srv/readable": { content: "" },
      "/etc/default/login-helper": { content: "", mode: "0644" },
    };
    assert.equal((await planInAllFormats(profile({ files }))).match(/^\(not shown/gm).length, 3);
  });

  test("a command, a check and a template that fail with the Secret do not quote it", async () => {
    const leaking = { run: ["sh", "-c", "cat /srv/env >&2; false"], creates: "/srv/never" };
    await lab.applyProfile({ ...withSecrets, commands: { leaking } });
    const first = await lab.waitForStateOnOneHost(/command leaking: sh exited with 1; its output may be private/);
    await printAllAbout(first);

    const checked = { template: "{{ secrets.password }}", check: ["sh", "-c", 'cat "$0"; false', "{}"] };
    await lab.applyProfile({ secrets, files: { "/srv/checked": checked } });
    await printAllAbout(await lab.waitForStateOnOneHost(/file \/srv\/checked: .*left out, as the text is a Secret/));

    await lab.applyProfile({
      secrets,
      files: { "/srv/env": { template: "{{ ''[secrets.password]() }}{{ 'a'.nope(secrets.password) }}" } },
    });
    await lab.waitForState(hosts[0], /^ProfileInvalid: .*line 1 of the template: .*left out, as it uses a Secret/);
    await printAllAbout(hosts[0]);
  });

  test("the Secret has been in no plan, status, event, log, error or command line", async () => {
    const onHosts = [];
    for (const host of hosts) onHosts.push(await host.sh("journalctl --output=verbose; cat /srv/command-lines"));
    assert.match(onHosts[0], /timeout\0--kill-after/);
    assert.match(printed.join(""), /changed the host/);
    const leaks = [...printed, ...onHosts, lab.server.output]
      .flatMap((text) => text.split("\n"))
      .filter((line) => line.includes(MARK));
    assert.deepEqual(leaks, []);
  });

  test("a command that breaks the first host goes no further", async () => {
    const probes = { alive: { run: ["test", "!", "-e", "/srv/broken"] } };
    await lab.convergeProfile({ probes });
    await lab.applyProfile({
      probes,
      startupTimeout: "2s",
      commands: { harm: { run: ["touch", "/srv/broken"], creates: "/srv/broken" } },
    });
    const first = await lab.waitForStateOnOneHost(/probe alive.*gone back/);
    const other = hosts.find((host) => host !== first);
    await lab.waitForState(other, /^WaitingForPermit: run command harm/);
    await other.sh("test ! -e /srv/broken");
    await first.sh("rm /srv/broken");
  });

  test("a step that waits for a failed one says so in the host's status", async () => {
    const commands = { fails: { run: ["false"], creates: "/srv/never" } };
    await lab.applyProfile({ commands, files: { "/srv/later": { content: "", after: ["command fails"] } } });
    const first = await lab.waitForStateOnOneHost(/^Failing: command fails: false exited with 1/);
    const { problems } = await lab.statusOf(first);
    assert.equal(problems.at(-1).message, "it waits for command fails, which has failed");

    // The other host's file waits too, because the command there has yet to get its turn.
    for (const host of hosts) await host.sh("test ! -e /srv/later");
  });

  test("the running agent notices the drift of each block by itself", async () => {
    const [host] = hosts;
    for (const each of hosts)
      await each.sh("mkdir -p /srv/site; echo tool > /srv/site/tool; echo theirs | tee /srv/theirs > /srv/key");
    const [site] = await Promise.all(hosts.map((each) => each.serve("/srv/site", 8099)));
    const sha256 = await host.sh("sha256sum /srv/site/tool | cut -c-64");
    await lab.convergeProfile({
      groups: { crew: {} },
      directories: { "/srv/dir": { mode: "0750" } },
      links: { "/srv/link": { target: "/etc" } },
      downloads: { "/srv/tool": { url: `${site}/tool`, sha256 } },
      files: {
        "/srv/theirs": { lines: { mine: "mine" } },
        "/srv/key": { mode: "0600" },
        "/etc/systemd/system/app.service": {
          content: "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
        },
        "/etc/systemd/system/echo.socket": {
          content: "[Socket]\nListenStream=/run/echo.sock\nAccept=yes\n[Install]\nWantedBy=sockets.target\n",
        },
      },
      services: { app: {}, "echo.socket": {} },
      commands: { make: { run: ["touch", "/srv/made"], creates: "/srv/made" } },
      timers: { t: { schedule: "daily", run: ["true"] } },
      mounts: { "/srv/scratch": { source: "tmpfs", type: "tmpfs" } },
      debconf: { "app/answer": { type: "boolean", value: "true" } },
    });

    const drifts = [
      ["groupdel crew", "getent group crew"],
      ["chmod 777 /srv/dir", "test $(stat -c %a /srv/dir) = 750"],
      ["ln -sfn /usr /srv/link", "test $(readlink /srv/link) = /etc"],
      ["echo other > /srv/tool", "cmp /srv/tool /srv/site/tool"],
      ["sed -i /mine/d /srv/theirs", "grep mine /srv/theirs"],
      ["chmod 644 /srv/key", "test $(stat -c %a /srv/key) = 600"],
      ["rm /srv/made", "test -e /srv/made"],
      ["systemctl stop oakum-timer-t.timer", "systemctl is-active oakum-timer-t.timer"],
      ["systemctl stop echo.socket", "systemctl is-active echo.socket"],
      ["systemctl disable app", "systemctl is-enabled app"],
      ["umount /srv/scratch", "findmnt /srv/scratch"],
      ["echo app app/answer boolean false | debconf-set-selections", "debconf-show app | grep 'answer: true'"],
    ];
    for (const [drift, check] of drifts) {
      await lab.waitForState(host, /^Converged/);
      // A repair sets off one more pass, which would find the next drift even if nothing watched for that.
      await sleep(1_500);
      await host.sh(drift);
      // The deadline comes well before the agent's timed pass, so only its watches and polls can meet it.
      await eventually(() => host.sh(check), 60_000);
    }
  });
});
