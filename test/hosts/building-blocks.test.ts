// Directories, links, edits, downloads, commands, timers and mounts on a real host, with `oakum host apply`.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { serviceFile } from "../support/host-units.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { startHostWithoutAgent } from "./agent.js";

const AWKWARD_TEXT = `it's "a" $HOME %n \\ ; {# é\ntwo`;

describe("the building blocks of a profile on a real host", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;
  let site;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab, "unzip", "zip", "xz-utils", "ca-certificates"));
    await host.sh("mkdir -p /srv/site /srv/t");
    site = await host.serve("/srv/site", 8099);
  });
  after(() => lab.stop());

  /** Runs a script that makes a file in an empty folder, and resolves to the fields of a download of that file. */
  async function publish(name, script) {
    await host.sh(`cd $(mktemp -d); ${script}; mv ${name} /srv/site/`);
    return { url: `${site}/${name}`, sha256: await host.sh(`sha256sum /srv/site/${name} | cut -c-64`) };
  }

  async function planText(spec) {
    return host.run(["oakum", "host", "plan", "-f", "-"], profile(spec));
  }

  test("blocks and lines leave the rest of a file as it is, whatever its encoding, and a block goes when undeclared", async () => {
    await host.sh(String.raw`printf '# caf\351\r\n#Port 22\r\nold\r\nMatch x' > /srv/t/conf; chmod 640 /srv/t/conf`);
    const lines = { port: { content: "Port 2222", match: "^#?Port " }, old: { content: "old", state: "absent" } };
    const blocks = { mine: { content: "é\n", insertBefore: "^Match" } };
    const bytes = async () => Buffer.from(await host.sh("base64 -w0 /srv/t/conf"), "base64").toString("latin1");

    assert.deepEqual(await local.apply({ files: { "/srv/t/conf": { lines, blocks } } }), ["edit file /srv/t/conf"]);
    assert.equal(await bytes(), "# café\r\nPort 2222\r\n# BEGIN oakum mine\r\nÃ©\r\n# END oakum mine\r\nMatch x\r\n");
    assert.equal(await host.sh("stat -c %a /srv/t/conf"), "640");

    assert.deepEqual(await local.apply({}), ["edit file /srv/t/conf"]);
    assert.equal(await bytes(), "# café\r\nPort 2222\r\nMatch x\r\n");
    assert.deepEqual(await local.plan({}), []);
  });

  test("a line or a mode for a file that does not exist makes no file", async () => {
    const files = { "/srv/t/typo": { lines: { a: "a" } }, "/srv/t/typo2": { mode: "0600" } };
    assert.equal((await local.fails({ files })).match(/there is no such file; correct the path/g).length, 2);
    assert.equal(await host.sh("ls /srv/t | grep -c typo || true"), "0");
  });

  test("a plan shows the diff of a public file, and of no file that other users cannot read", async () => {
    await host.sh("echo before > /srv/t/open; install -m 600 /etc/hostname /srv/t/closed; echo hidden > /root/open");
    const files = Object.fromEntries(
      ["/srv/t/open", "/srv/t/closed", "/root/open"].map((path) => [path, { template: "{{ 6 * 7 }}\n" }]),
    );
    const plan = await planText({ files });
    assert.match(plan, /^\/srv\/t\/open on \S+:\n@@ -1,1 \+1,1 @@\n-before\n\+42$/m);
    assert.equal(plan.match(/^\(not shown: it is private\)$/gm).length, 2);
  });

  test("sources beside the manifest arrive byte for byte, and a template from a file is rendered", async () => {
    await host.sh(String.raw`mkdir -p /root/m/files; head -c 5000 /dev/urandom > /root/m/files/blob
      printf 'a: {{ b }}\n' > /root/m/files/data.yaml; printf '\357\273\277{{ host.facts.osId }}\r\n' > /root/m/files/os.j2`);
    const files = {
      "/srv/t/blob": { source: "files/blob" },
      "/srv/t/data": { source: "files/data.yaml" },
      "/srv/t/os": { templateSource: "files/os.j2" },
    };
    await host.put("/root/m/profile.yaml", profile({ files }));
    await host.sh(
      "oakum host apply -f /root/m; cmp /root/m/files/blob /srv/t/blob; cmp /root/m/files/data.yaml /srv/t/data",
    );
    await host.sh("echo debian | cmp - /srv/t/os");
  });

  test("a directory, a link or a file that is in the way is never destroyed", async () => {
    await host.sh(
      "mkdir -p /srv/t/full/sub; echo data | tee /srv/t/full/sub/data > /srv/t/plain; ln -s /etc /srv/t/full/etc",
    );
    const errors = await local.fails({
      directories: { "/srv/t/full": { state: "absent" } },
      links: { "/srv/t/plain": { target: "/etc" }, "/srv/t/dangling": { target: "/no/where" } },
    });
    assert.match(errors, /directory \/srv\/t\/full: it is not empty; empty it, or set deleteContents/);
    assert.match(errors, /link \/srv\/t\/plain: it is a file; move it away, or set force/);
    assert.match(errors, /link \/srv\/t\/dangling: \/no\/where does not exist/);

    const removal = { directories: { "/srv/t/full": { state: "absent", deleteContents: true } } };
    await host.sh("mkdir /srv/t/full/bound; mount --bind /srv/site /srv/t/full/bound");
    assert.match(await local.fails(removal), /something is mounted at \/srv\/t\/full\/bound/);
    await host.sh("umount /srv/t/full/bound");
    assert.deepEqual(await local.apply(removal), ["remove directory /srv/t/full"]);
    await host.sh("test -f /etc/passwd -a -f /srv/t/plain -a ! -e /srv/t/full");
  });

  test("a user's link cannot redirect a directory's owner, a mode or a download", async () => {
    await host.sh(
      "install -d -o nobody /srv/t/theirs; mkdir /srv/t/victim; touch /srv/t/victim/f; runuser -u nobody -- ln -s /srv/t/victim /srv/t/theirs/in",
    );
    const errors = await local.fails({ directories: { "/srv/t/theirs/in": { owner: "nobody" } } });
    assert.match(errors, /directory \/srv\/t\/theirs\/in: it is a link/);
    assert.match(
      await local.fails({ files: { "/srv/t/theirs/in/f": { mode: "0666" } } }),
      /a link that a user controls/,
    );
    assert.match(
      await local.fails({ downloads: { "/srv/t/theirs/in/d": await publish("d", "echo d > d") } }),
      /a link that a user controls/,
    );
    assert.equal(await host.sh("cd /srv/t/victim; stat -c '%n %U %a' . *"), ". root 755\nf root 644");
  });

  test("an archive is merged into its directory, upgraded, repaired without the network, and removed", async () => {
    const tree =
      "mkdir -p top/bin; echo v$v > top/bin/run; chmod 4777 top/bin/run; echo sample > top/conf; ln -s bin/run top/link";
    const first = await publish("v1.tar.xz", `v=1; ${tree}; echo old > top/bin/old; tar -cJf v1.tar.xz top`);
    const second = await publish("v2.zip", `v=2; ${tree}; zip -qry v2.zip top`);
    const specOf = (archive) => ({
      downloads: { "/opt/app": { ...archive, unpack: true, stripComponents: 1, owner: "daemon" } },
      files: { "/opt/app/conf": { content: "mine\n" } },
    });
    const listing = () => host.sh("cd /opt/app; find . ! -type d -printf '%P %m %u\\n' | sort; cat link conf");

    await local.apply(specOf(first));
    await host.sh("echo theirs > /opt/app/bin/theirs");
    assert.deepEqual(await local.apply(specOf(second)), ["unpack download /opt/app"]);
    const upgraded = "bin/run 755 daemon\nbin/theirs 644 root\nconf 644 root\nlink 777 root\nv2\nmine";
    assert.equal(await listing(), upgraded);

    await host.sh("rm /srv/site/v2.zip; echo v3 > /opt/app/bin/run");
    assert.deepEqual(await local.apply(specOf(second)), ["unpack download /opt/app"]);
    assert.equal(await listing(), upgraded);

    await local.apply({ downloads: { "/opt/app": { state: "absent" } } });
    assert.equal(await host.sh("cd /opt/app; find . ! -type d | sort"), "./bin/theirs\n./conf");
    await local.apply({});
    assert.equal(await host.sh("ls /var/lib/oakum-agent/downloads"), "");
  });

  test("a download over TLS needs a trusted certificate, and follows a redirect to a signed URL", async () => {
    const { sha256 } = await publish("signed", "echo signed > signed");
    const start = "/v1%2B2/a%20b?name=c%2Fd";
    const signed = "/asset?sig=a%2Fb%2B%3D&disposition=attachment%3B%20filename%3Dx";
    const server = `const { readFileSync: read } = require("fs");
      require("https").createServer({ key: read("/srv/t/key"), cert: read("/srv/t/tls.crt") }, ({ url }, response) => {
        if (url === "${start}") response.writeHead(302, { location: "https://localhost:8443${signed}" }).end();
        else if (url === "${signed}") response.end(read("/srv/site/signed"));
        else response.writeHead(404).end();
      }).listen(8443, "127.0.0.1")`;
    await host.put("/srv/t/server.cjs", server);
    await host.sh(`cd /srv/t; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out tls.crt 2>&1
      systemd-run /usr/lib/oakum-agent/node /srv/t/server.cjs 2>&1`);
    await eventually(async () => assert.ok(await host.reaches("127.0.0.1", 8443)));

    const spec = { downloads: { "/srv/t/signed": { url: `https://localhost:8443${start}`, sha256 } } };
    assert.match(await local.fails(spec), /cannot fetch it: .*certificate/i);
    await host.sh("cp /srv/t/tls.crt /usr/local/share/ca-certificates/; update-ca-certificates");
    await local.apply(spec);
    assert.equal(await host.sh("cat /srv/t/signed"), "signed");
  });

  test("a download with another digest, or that is missing, leaves the old file", async () => {
    const good = await publish("tool", "echo good > tool");
    await local.apply({ downloads: { "/srv/t/tool": { ...good, mode: "0755" } } });
    const sha256 = "0".repeat(64);
    assert.match(
      await local.fails({ downloads: { "/srv/t/tool": { ...good, sha256 } } }),
      new RegExp(`SHA-256 is ${good.sha256}`),
    );
    assert.match(
      await local.fails({ downloads: { "/srv/t/tool": { url: `${site}/gone`, sha256 } } }),
      /cannot fetch it: .*404/,
    );
    assert.equal(await host.sh("stat -c %a /srv/t/tool; cat /srv/t/tool"), "755\ngood");
  });

  const ESCAPING_ARCHIVES = {
    "a name with ..": "echo x > f; tar -cPf a --transform='s,^f,../escaped,' f",
    "an absolute name": "echo x > f; tar -cPf a --transform='s,^f,/srv/t/escaped,' f",
    "a file behind a link": "ln -s /srv/t l; echo x > f; tar -cf a l; tar -rf a --transform='s,^f,l/escaped,' f",
    "a link to the outside": "ln -s ../../etc/shadow l; tar -cf a l",
    "a link that leaves through another": "mkdir d; ln -s .. d/up; ln -s d/up/.. l; tar -cf a d l",
    "a hard link to the outside": "echo x > f; ln f g; tar -cPf a --transform='s,^f,/etc/shadow,RS' f g",
    "a pipe": "mkfifo p; tar -cf a p",
    "a zip with ..": "mkdir d; echo x > escaped; cd d; zip -q a.zip ../escaped; mv a.zip a",
    "a zip with a link to the outside": "ln -s /etc l; zip -qy a.zip l; mv a.zip a",
    "a vast sparse file": "truncate -s 7T f; tar -cSf a f",
  };
  for (const [name, script] of Object.entries(ESCAPING_ARCHIVES)) {
    test(`an archive with ${name} is refused, and nothing of it is unpacked`, async () => {
      const downloads = { "/srv/t/unpacked": { ...(await publish("a", script)), unpack: true } };
      assert.match(await local.fails({ downloads }), /the archive is refused|cannot be unpacked|needs three times/);
      assert.equal(
        await host.sh("find /srv/t /var/lib/oakum-agent -name escaped -o -name unpacked -o -name unpacking"),
        "",
      );
    });
  }

  test("a command gets its words, its user, its environment and its input as they are", async () => {
    const script = 'printf "%s|" "$(id -Gn)" "$PWD" "$1" "$TEXT" "$(cat)" "$OAKUM_MIN_READY" > out';
    const command = {
      run: ["sh", "-c", script, "sh", "{{ values.text }}"],
      environment: { TEXT: "{{ values.text }}" },
      input: "{{ values.text }}",
      user: "worker",
      directory: "/srv/worker",
      creates: "/srv/worker/out",
    };
    const users = { worker: { system: true, home: "/srv/worker", groups: ["adm"] } };
    const spec = { values: { text: AWKWARD_TEXT }, users, commands: { echo: command } };
    assert.match(await planText(spec), /run +command echo +`sh -c …`; its effects are unknown/);
    await local.apply(spec);
    assert.equal(
      await host.sh("cat /srv/worker/out"),
      ["worker adm", "/srv/worker", AWKWARD_TEXT, AWKWARD_TEXT, AWKWARD_TEXT, "", ""].join("|"),
    );
    assert.deepEqual(await local.apply(spec), []);
  });

  test("a plan runs no new `unless`, and a command that does not meet its guard runs only once", async () => {
    const commands = {
      once: { run: ["sh", "-c", "echo run >> /srv/t/log"], unless: ["sh", "-c", "touch /srv/t/asked; false"] },
    };
    await local.plan({ commands });
    await host.sh("test ! -e /srv/t/asked");
    for (let round = 0; round < 2; round++) {
      assert.match(
        await local.fails({ commands }),
        /it has succeeded, but its `unless` still fails, and it is not run again/,
      );
    }
    assert.equal(await host.sh("cat /srv/t/log"), "run");
  });

  test("a command that takes too long is stopped with its children", async () => {
    const commands = { slow: { run: ["sh", "-c", "sleep 987 & wait"], creates: "/srv/t/never", timeout: "1s" } };
    assert.match(await local.fails({ commands }), /command slow: sh took more than 1s, and was stopped/);
    assert.equal(await host.sh("grep -la '^sleep.987' /proc/[0-9]*/cmdline 2>/dev/null || true"), "");
  });

  test("`onChange` runs a command after a change and after a repair, and at no other time", async () => {
    const commands = {
      copy: { run: ["sh", "-c", "cat /srv/t/input >> /srv/t/copies"], onChange: ["file /srv/t/input"] },
    };
    const specOf = (content) => ({ commands, files: { "/srv/t/input": { content } } });
    const both = ["write file /srv/t/input", "run command copy"];
    assert.deepEqual(await local.apply(specOf("a")), both);
    assert.deepEqual(await local.apply(specOf("a")), []);
    assert.deepEqual(await local.plan(specOf("b")), both);
    assert.deepEqual(await local.apply(specOf("b")), both);
    await host.sh("echo drift > /srv/t/input");
    assert.deepEqual(await local.apply(specOf("b")), both);
    assert.equal(await host.sh("cat /srv/t/copies"), "abb");
  });

  test("`after` orders steps across areas, as the plan has said", async () => {
    const spec = {
      files: {
        ...serviceFile("early", "ExecStart=/bin/sleep infinity"),
        "/srv/t/last": { content: "", after: ["command second"] },
      },
      services: { early: {} },
      commands: {
        first: { run: ["cp", "/srv/t/second", "/srv/t/first"], creates: "/srv/t/first", after: ["file /srv/t/last"] },
        second: {
          run: ["sh", "-c", "systemctl is-active early > /srv/t/second"],
          creates: "/srv/t/second",
          after: ["service early"],
        },
      },
    };
    const order = [
      "write file /etc/systemd/system/early.service",
      "start service early",
      "enable service early",
      "run command second",
      "write file /srv/t/last",
      "run command first",
    ];
    const withoutEnabling = (changes) => changes.filter((change) => !change.startsWith("enable"));
    assert.deepEqual(withoutEnabling(await local.plan(spec)), withoutEnabling(order));
    assert.deepEqual(await local.apply(spec), order);
    assert.equal(await host.sh("cat /srv/t/first"), "active");
  });

  test("a step waits for a dependency that has failed, and says so, while the others go ahead", async () => {
    const errors = await local.fails({
      packages: { "nosuch-server": {} },
      files: { "/etc/nosuch/conf": { content: "" }, "/srv/t/unrelated": { content: "" } },
      links: { "/srv/t/to-conf": { target: "/etc/nosuch/conf" } },
    });
    assert.match(errors, /file \/etc\/nosuch\/conf: it waits for package nosuch-server, which has failed/);
    assert.match(errors, /link \/srv\/t\/to-conf: it waits for package nosuch-server, which has failed/);
    await host.sh("test ! -e /etc/nosuch -a -e /srv/t/unrelated");
  });

  test("`reload` keeps a service's process, and is refused for a unit that cannot", async () => {
    const unit = serviceFile(
      "reloading",
      "ExecStart=/bin/sleep infinity\nExecReload=/bin/cp /srv/t/settings /srv/t/loaded",
    );
    const specOf = (content, name) => ({
      files: { ...unit, "/srv/t/settings": { content, reload: [name] } },
      services: { reloading: {}, early: {} },
    });
    await local.apply(specOf("1", "reloading"));
    const pid = await host.sh("systemctl show -p MainPID reloading");
    assert.deepEqual(await local.apply(specOf("2", "reloading")), [
      "write file /srv/t/settings",
      "reload service reloading",
    ]);
    assert.equal(await host.sh("cat /srv/t/loaded; systemctl show -p MainPID reloading"), `2${pid}`);

    assert.match(await local.fails(specOf("3", "early")), /early has no way to reload; name it under restart/);
    assert.equal(await host.sh("cat /srv/t/settings"), "2");
  });

  test("a masked service cannot be started, until the profile runs it again", async () => {
    await host.put(
      "/usr/lib/systemd/system/vendor.service",
      "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n",
    );
    await local.apply({ services: { vendor: {} } });
    assert.deepEqual(await local.apply({ services: { vendor: { state: "masked" } } }), [
      "stop service vendor",
      "disable service vendor",
      "mask service vendor",
    ]);
    assert.match((await host.try(["systemctl", "start", "vendor"])).stderr, /is masked/);
    await local.apply({ services: { vendor: {} } });
    assert.equal(await host.sh("systemctl is-active vendor"), "active");
  });

  test("a timer passes its words on as they are, and goes when it is undeclared", async () => {
    const run = ["sh", "-c", 'printf %s "$1" > /srv/worker/timed', "sh", AWKWARD_TEXT];
    await local.apply({ timers: { often: { schedule: "*:*:0/2", run, user: "worker" } } });
    await eventually(async () =>
      assert.equal(await host.sh("stat -c %U /srv/worker/timed; cat /srv/worker/timed"), `worker\n${AWKWARD_TEXT}`),
    );

    assert.match(
      await local.fails({ timers: { often: { schedule: "25:61", run } } }),
      /systemd cannot read the schedule "25:61"/,
    );
    assert.deepEqual(await local.apply({}), ["remove timer often"]);
    assert.equal(await host.sh("systemctl list-unit-files --no-legend 'oakum-timer-*' || true"), "");
  });

  test("a mount hides nothing, takes new options with its data, outlasts a reboot, and stays until it is absent", async () => {
    const path = "/srv/t/my data-1%";
    const specOf = (options) => ({
      mounts: { [path]: { source: "tmpfs", type: "tmpfs", options } },
      files: { [`${path}/f`]: { content: "" } },
    });
    const optionsNow = () => host.run(["findmnt", "-no", "OPTIONS", path]);
    assert.match(
      await local.fails({ mounts: { "/srv/t": { source: "tmpfs", type: "tmpfs" } } }),
      /a mount would hide what is in it/,
    );

    assert.deepEqual(await local.apply(specOf(["size=1m", "noexec"])), [`mount mount ${path}`, `write file ${path}/f`]);
    assert.deepEqual(await local.apply(specOf(["size=2m"])), [`remount mount ${path}`]);
    assert.match(await optionsNow(), /^rw,relatime,size=2048k/);

    assert.deepEqual(await local.apply({}), []);
    await host.reboot();
    assert.match(await optionsNow(), /size=2048k/);
    assert.deepEqual(await local.apply({ mounts: { [path]: { state: "absent" } } }), [`unmount mount ${path}`]);
    assert.equal((await host.try(["findmnt", path])).code, 1);
  });

  test("a bind mount waits for its source, and a missing device is reported at once", async () => {
    const spec = {
      mounts: { "/srv/view": { source: "/srv/origin", type: "none", options: ["bind", "ro"] } },
      directories: { "/srv/origin": {} },
      files: { "/srv/origin/f": { content: "seen\n" } },
    };
    await local.apply(spec);
    assert.equal(await host.sh("cat /srv/view/f"), "seen");
    assert.match((await host.try(["touch", "/srv/view/g"])).stderr, /Read-only/);
    assert.deepEqual(await local.plan(spec), []);

    const errors = await local.fails({ mounts: { "/srv/disk": { source: "LABEL=data", type: "ext4" } } });
    assert.match(errors, /this host has no device \/dev\/disk\/by-label\/data/);
  });

  test("an id that is taken, or that an existing account lacks, is reported and nothing is renumbered", async () => {
    const errors = await local.fails({
      users: { second: { uid: 33 }, worker: { uid: 4242 } },
      groups: { mine: { gid: 4 }, adm: { gid: 4243 } },
    });
    assert.match(errors, /user second: the uid 33 belongs to www-data/);
    assert.match(errors, /user worker: it has the uid \d+, and oakum renumbers no account/);
    assert.match(errors, /group mine: the gid 4 belongs to adm/);
    assert.match(errors, /group adm: it has the gid 4, and oakum renumbers no group/);
  });

  test("a package is installed with its debconf answers", async () => {
    const question = "locales/default_environment_locale";
    const debconf = {
      "locales/locales_to_be_generated": { type: "multiselect", value: "de_CH.UTF-8 UTF-8" },
      [question]: { type: "select", value: "de_CH.UTF-8" },
    };
    const spec = { debconf, packages: { locales: {} } };
    await local.apply(spec);
    assert.match(await host.sh("locale -a"), /^de_CH.utf8$/m);
    assert.deepEqual(await local.apply(spec), []);
  });

  test("a change that fails its trial has its links, modes and masks put back", async () => {
    await host.sh("mkdir -p /srv/t/r/v1 /srv/t/r/v2; touch /srv/t/r/v1/ok /srv/t/r/key; ln -s v1 /srv/t/r/now");
    const base = { startupTimeout: "1s", probes: { ok: { run: ["test", "-e", "/srv/t/r/now/ok"] } } };
    await local.apply(base);
    const errors = await local.fails({
      ...base,
      links: { "/srv/t/r/now": { target: "v2" } },
      directories: { "/srv/t/r": { mode: "0700", owner: "daemon" } },
      files: { "/srv/t/r/key": { mode: "0400" } },
      services: { vendor: { state: "masked" } },
    });
    assert.match(errors, /the host has gone back/);
    const found = await host.sh("cd /srv/t/r; readlink now; stat -c '%a %U' . key; systemctl is-active vendor");
    assert.equal(found, "v1\n755 root\n644 root\nactive");
  });
});
