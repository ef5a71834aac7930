// Units that are missing, skipped, aliased, triggered or slow, on a real host.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { localRuns, serviceFile, unitPath } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { forgetAgent, Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const SLEEP = "ExecStart=sleep 1000";
const STOPPED = { state: "stopped" };
const ENABLED = { state: "enabled" };

/** This socket and the generator below are modelled on those of Ubuntu 24.04. */
const SSH_SOCKET = `[Unit]
Before=sockets.target ssh.service
[Socket]
ListenStream=0.0.0.0:22
Accept=no
[Install]
WantedBy=sockets.target
RequiredBy=ssh.service
`;
const GENERATOR = "/etc/systemd/system-generators/sshd-socket-generator";
const GENERATOR_SCRIPT = `#!/bin/sh
port=$(cat /etc/ssh/sshd_config.d/*.conf | sed -n 's/^Port //p')
[ -n "$port" ] || exit 0
mkdir -p "$1/ssh.socket.d"
printf '[Socket]\\nListenStream=\\nListenStream=0.0.0.0:%s\\n' "$port" > "$1/ssh.socket.d/addresses.conf"
`;

describe("services on a real host", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;

  const unitProperty = async (property, ...units) =>
    (await host.run(["systemctl", "show", "--value", `--property=${property}`, ...units])).split(/\n+/).join(" ");
  const activeStates = (...units) => unitProperty("ActiveState", ...units);

  before(async () => {
    [host] = await lab.start(1);
    local = localRuns(host);
    await host.install("openssh-server");
  });
  after(() => lab.stop());

  test("under a hub, a start that hangs is not ready, holds up nothing else, and yields to a corrected unit", async () => {
    const hanging = serviceFile("app", `Type=notify\nTimeoutStartSec=infinity\n${SLEEP}`);
    const files = { ...hanging, ...serviceFile("later", SLEEP), "/srv/note": { content: "kept" } };
    await lab.applyProfile({ files, services: { app: {}, later: {} } });
    await lab.waitForState(host, /^Waiting: service app: it is still starting/);
    assert.equal(await activeStates("later"), "active");

    // Drift is still repaired while the start hangs.
    await host.sh("rm /srv/note");
    await eventually(async () => assert.equal(await host.sh("cat /srv/note"), "kept"), 60_000);

    await lab.convergeProfile({ files: serviceFile("app", SLEEP), services: { app: {} } });
    assert.equal(await activeStates("app"), "active");
  });

  describe("with no agent", () => {
    before(() => forgetAgent(host));

    test("a unit that is missing, masked or never started at boot is reported", async () => {
      await host.sh("ln -s /dev/null /etc/systemd/system/hidden.service");
      const problems = await local.fails({
        files: serviceFile("bare", SLEEP, { install: "" }),
        services: { bare: ENABLED, gone: STOPPED, hidden: ENABLED, nope: ENABLED, "nope@one": ENABLED },
      });
      assert.match(problems, /4 things could not be done/);
      assert.match(problems, /service bare: nothing starts it at boot/);
      assert.match(problems, /service hidden: an administrator has masked it/);
      assert.match(problems, /service nope: this host has no such unit/);
      assert.match(problems, /service nope@one: this host has no such unit/);
      assert.match(await local.fails({ services: { nope: {} }, startupTimeout: "1s" }), /service nope: .*no such unit/);
    });

    test("a misspelt restart is reported though nothing changes, and a pending restart passes to the corrected name", async () => {
      const spec = (restart, more) => ({
        files: { ...serviceFile("web", SLEEP), "/srv/web.conf": { content: "one", restart } },
        services: { web: {} },
        ...more,
      });

      await local.apply(spec("web"));
      assert.match(await local.fails(spec("wbe")), /restart names wbe, and this host has no such unit/);

      // While a package may still bring the unit, the file is written.
      await host.sh("echo zero > /srv/web.conf");
      const invocationId = await unitProperty("InvocationID", "web");
      await local.fails(spec("wbe", { packages: { "no-such-package": {} } }));
      assert.equal(await unitProperty("InvocationID", "web"), invocationId);
      assert.deepEqual(await local.apply(spec("web")), ["restart service web"]);
    });

    test("a one-time unit runs once, even if it is slow or systemd forgets it", async () => {
      const job = (name, more = "") => `Type=oneshot\n${more}\nExecStart=sh -c 'echo ${name} >> /var/tmp/jobs'`;
      const spec = {
        files: {
          ...serviceFile("plain", job("plain")),
          ...serviceFile("remains", job("remains", "RemainAfterExit=yes")),
          ...serviceFile("slow", job("slow", "ExecStart=sleep 3"), { install: "" }),
        },
        services: { plain: {}, remains: {}, slow: {} },
      };
      await local.apply(spec);
      assert.deepEqual(await local.apply(spec), []);
      assert.equal(await host.sh("sort /var/tmp/jobs"), "plain\nremains\nslow");
    });

    test("a unit that a condition skips is no failure, and is started once that is met", async () => {
      const head = "ConditionPathExists=/srv/go";
      const files = {
        ...serviceFile("guarded", SLEEP, { head }),
        ...serviceFile("forgotten", SLEEP, { head, install: "" }),
        ...serviceFile("asking", `ExecCondition=test -e /srv/go\n${SLEEP}`),
      };
      const services = { asking: {}, forgotten: {}, guarded: {} };
      // The files are written first, so that starting the unit is the only step of the second run.
      await local.apply({ files });
      await local.apply({ files, services: { forgotten: {} } });
      await local.apply({ files, services });
      const { stdout, stderr } = await local.run("apply", profile({ files, services }));
      assert.deepEqual(JSON.parse(stdout).changes ?? [], []);
      assert.match(stderr, /the service guarded does not run, as a condition in its unit is not met/);

      const changes = await local.apply({ files: { ...files, "/srv/go": { content: "" } }, services });
      assert.ok(changes.includes("start service guarded"), changes.join());
      assert.equal(await activeStates("asking", "forgotten", "guarded"), "active active active");
    });

    test("a stopped service's socket, timer and path are stopped too, unless the profile contradicts itself", async () => {
      const trigger = (type, section, target) => ({
        [unitPath(`lazy.${type}`)]: { content: `${section}\n[Install]\nWantedBy=${target}.target\n` },
      });
      const files = {
        ...serviceFile("lazy", SLEEP),
        ...trigger("socket", "[Socket]\nListenStream=7000", "sockets"),
        ...trigger("timer", "[Timer]\nOnCalendar=yearly", "timers"),
        ...trigger("path", "[Path]\nPathExists=/srv/wake", "paths"),
      };
      const triggers = ["lazy.socket", "lazy.timer", "lazy.path"];

      await local.apply({ files, services: { lazy: {} } });
      // systemd refuses to start a socket whose service runs already.
      await local.apply({ files, services: Object.fromEntries(["lazy", ...triggers].map((unit) => [unit, {}])) });
      assert.equal(await activeStates("lazy", ...triggers), "active active active active");

      const contradiction = await local.fails({ files, services: { lazy: STOPPED, "lazy.timer": {} } });
      assert.match(contradiction, /service lazy: it is declared stopped, but lazy.timer is declared too/);
      await local.apply({ files, services: { lazy: STOPPED } });
      assert.equal(await activeStates("lazy", ...triggers), "inactive inactive inactive inactive");
      assert.equal(await unitProperty("UnitFileState", ...triggers), "disabled disabled disabled");
      assert.equal(await host.reaches("127.0.0.1", 7000), false);
    });

    test("two names of a unit are one unit, and a template's instances are several", async () => {
      const install = "[Install]\nWantedBy=multi-user.target\nAlias=db.service\n";
      const spec = (services, content = "one") => ({
        files: {
          ...serviceFile("maria", SLEEP, { install }),
          ...serviceFile("worker@.service", SLEEP),
          "/srv/db.conf": { content, restart: ["db", "maria"] },
        },
        services,
      });

      const { files } = spec({});
      await local.apply({ files: { ...files, "/srv/db.conf": { content: "one" } }, services: { maria: {} } });
      assert.deepEqual(await local.apply(spec({ db: {} }, "two")), ["write file /srv/db.conf", "restart service db"]);
      assert.match(await local.fails(spec({ db: STOPPED, maria: {} }, "two")), /db is another name of this unit/);

      // Disabling the unit removes its alias, and the alias must still be understood afterwards.
      await local.apply(spec({ db: STOPPED, sshd: STOPPED, "worker@a": {}, "worker@b": STOPPED }, "two"));
      assert.equal(await activeStates("maria", "ssh", "worker@a", "worker@b"), "inactive inactive active inactive");
      await local.apply(spec({ db: {}, sshd: {} }, "two"));
      assert.equal(await unitProperty("UnitFileState", "maria", "ssh", "worker@a"), "enabled enabled enabled");
      assert.equal(await activeStates("maria", "ssh"), "active active");
    });

    test("a restart that fails stays pending, though the unit is not declared", async () => {
      await host.put(unitPath("loose"), `[Service]\nExecStartPre=test ! -e /srv/broken\n${SLEEP}\n`);
      await host.sh("systemctl start loose; touch /srv/broken");
      const spec = { files: { "/srv/loose.conf": { content: "", restart: "loose" } }, startupTimeout: "1s" };
      assert.match(await local.fails(spec), /service loose: cannot (re)?start it/);

      await host.sh("rm /srv/broken");
      await local.apply(spec);
      assert.equal(await activeStates("loose"), "active");
    });

    describe("with ssh.socket", () => {
      const test = sequentialTests();
      const PORT_FILE = "/etc/ssh/sshd_config.d/port.conf";

      const onPort = (port, more) => ({
        files: { [PORT_FILE]: { content: `Port ${port}\n`, restart: "sshd" } },
        ...more,
      });

      const allowing = (...ports) => ({ firewall: { allow: { ssh: { ports } } } });
      const sshdAnswersOn = async (port) =>
        (await host.try(["timeout", "20", "bash", "-c", `head -c 4 </dev/tcp/127.0.0.1/${port}`])).stdout === "SSH-";

      before(async () => {
        await host.put(unitPath("ssh.socket"), SSH_SOCKET);
        await host.put(GENERATOR, GENERATOR_SCRIPT);
        await host.sh(`chmod +x ${GENERATOR}; systemctl disable --now ssh; systemctl enable --now ssh.socket`);
      });

      test("a new port takes effect, whether or not sshd has been started", async () => {
        await local.apply(onPort(2200));
        assert.equal(await sshdAnswersOn(22), false);
        assert.equal(await sshdAnswersOn(2200), true);
        await local.apply(onPort(2201));
        assert.equal(await sshdAnswersOn(2200), false);
        assert.equal(await sshdAnswersOn(2201), true);
      });

      test("sshd's port and the firewall's cannot change alone, but can change together", async () => {
        assert.match(await local.fails(onPort(2201, allowing(22))), /would close port 2201, on which sshd listens/);
        await local.apply(onPort(2201, allowing(2201)));
        assert.match(await local.fails(onPort(2202, allowing(2201))), /port 2202, which the firewall closes/);
        assert.equal(await host.sh(`cat ${PORT_FILE}`), "Port 2201");
        await local.apply(onPort(2202, allowing(2202)));
        assert.equal(await sshdAnswersOn(2202), true);
        await local.apply(onPort(2202, { firewall: { state: "absent" } }));
      });

      test("a move to a port that is taken is rolled back, and a port that the socket ignores is reported", async () => {
        await host.listenOn(2203);
        assert.match(await local.fails(onPort(2203, { startupTimeout: "1s" })), /the host has gone back/);
        assert.equal(await sshdAnswersOn(2202), true);

        await host.sh(`rm ${GENERATOR}`);
        assert.match(await local.fails(onPort(2204)), /ssh.socket: it listens for sshd, but not on port 2204/);
      });
    });
  });
});
