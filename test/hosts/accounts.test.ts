// Accounts are added, removed and added again on a real host. Its files, sshd and sudo show the result.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { profile } from "../support/manifests.js";
import { startHostWithoutAgent } from "./agent.js";

const ABSENT = { state: "absent" };

describe("accounts on a real host", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;
  let key;

  const apply = (users) => local.apply({ users });
  const idsOf = (name) => host.sh(`echo $(id -u ${name}):$(id -g ${name})`);
  const ownerOf = (path) => host.sh(`stat -c %U:%G ${path}`);
  const sshCommand = "ssh -oStrictHostKeyChecking=no -oBatchMode=yes -i /root/key";
  const canLogIn = async (name) => (await host.try(["sh", "-c", `${sshCommand} ${name}@127.0.0.1 true`])).code === 0;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab, "openssh-server", "sudo"));
    key = await host.sh("ssh-keygen -q -t ed25519 -N '' -f /root/key; cat /root/key.pub");
    // Newer versions of sshd shut out an address after a few refused logins.
    await host.sh(`if sshd -T | grep -i persourcepenalties; then
      echo 'PerSourcePenalties no' > /etc/ssh/sshd_config.d/lenient.conf; systemctl restart ssh; fi`);
  });
  after(() => lab.stop());

  test("a removed user's ids go to no new user or group, and are restored when the user returns", async () => {
    await apply({ ada: {} });
    const ids = await idsOf("ada");
    await host.sh("su ada -c 'umask 077; echo mine > ~/diary'");

    await apply({ ada: ABSENT, bob: { groups: ["deploy"] } });
    assert.equal(await ownerOf("/home/ada/diary"), "UNKNOWN:UNKNOWN");

    await apply({ aaron: {}, ada: {}, bob: {} });
    assert.equal(await idsOf("ada"), ids);
    assert.equal(await host.sh("su ada -c 'cat ~/diary'"), "mine");
  });

  test("ids that own files anywhere are not reused, though oakum has no record of their accounts", async () => {
    await host.sh(`useradd -m cleo; useradd dan; useradd eli; groupadd crew
      mkdir -p /srv/a/b/c /usr/share/x; touch /srv/a/b/c/$'\\xff' /usr/share/x/f /var/tmp/shared
      chown dan: /srv/a/b/c/*; chown eli: /usr/share/x/f; chgrp crew /var/tmp/shared`);
    const ids = await idsOf("cleo");
    await host.sh("userdel cleo; userdel dan; userdel eli; groupdel crew; rm -f /var/lib/oakum-agent/notes.json");

    await apply({ fay: { groups: ["ops"] }, gus: {} });
    const owners = await host.sh("stat -c %U:%G /home/cleo /srv/a/b/c/* /usr/share/x/f /var/tmp/shared");
    assert.deepEqual(owners.split("\n"), [...Array(3).fill("UNKNOWN:UNKNOWN"), "root:UNKNOWN"]);

    await apply({ cleo: {} });
    assert.equal(await idsOf("cleo"), ids);
  });

  test("a returning user gets a home outside /home back, and a new user takes over a home that root owns", async () => {
    await host.sh("useradd -m -d /srv/hal hal; mkdir /home/ida");
    const ids = await idsOf("hal");
    await apply({ hal: ABSENT });

    await apply({ hal: {}, ida: {} });
    assert.deepEqual(await idsOf("hal"), ids);
    assert.equal(await host.sh("echo ~hal"), "/srv/hal");
    assert.equal(await ownerOf("/home/ida"), "ida:ida");
  });

  test("a home that has passed to another account is reported, and nothing is written to it", async () => {
    await host.sh("useradd -m jo; uid=$(id -u jo); userdel jo; useradd -m -u $uid kim");
    const { stderr } = await local.run("apply", profile({ users: { jo: ABSENT } }));
    assert.match(stderr, /\/home\/jo, the home of the removed user jo, belongs to kim/);
    assert.match(
      await local.fails({ users: { jo: { sshKeys: [key] } } }),
      /user jo: its home \/home\/jo belongs to kim/,
    );
    assert.equal(await host.sh("getent passwd jo || ls /home/jo/.ssh 2>/dev/null || echo nothing"), "nothing");

    // The message names a command, which must solve the problem.
    await host.sh("useradd jo");
    const remedy = /belongs to kim; if the files are jo's, run: (.*)/.exec(await local.fails({ users: { jo: {} } }));
    await host.sh(remedy[1]);
    assert.deepEqual(await apply({ jo: {} }), []);
  });

  test("a removed user with a process loses keys, password, sudo and groups, and is deleted once it ends", async () => {
    await host.sh(`useradd -m -s /bin/bash -G adm lee; echo lee:secret | chpasswd
      echo 'lee ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lee
      su lee -c 'mkdir ~/.ssh; echo "${key}" > ~/.ssh/authorized_keys'
      systemd-run --unit=lees --uid=lee sleep 1000`);

    const succeedsAs = async (uid, script) =>
      (await host.try(["setpriv", `--reuid=${uid}`, "--regid=100", "--clear-groups", "sh", "-c", script])).code === 0;
    const accessOfLee = async () => ({
      key: await canLogIn("lee"),
      sudo: await succeedsAs("lee", "sudo -n true"),
      password: (await host.sh("passwd --status lee")).split(" ")[1],
      groups: await host.sh("id -Gn lee"),
    });

    const fullAccess = { key: true, sudo: true, password: "P", groups: "lee adm" };
    assert.deepEqual(await accessOfLee(), fullAccess);

    assert.match(await local.fails({ users: { lee: ABSENT } }), /user lee: it is locked, and cannot be removed while/);
    assert.deepEqual(await accessOfLee(), { key: false, sudo: false, password: "L", groups: "lee" });
    assert.equal(await host.sh("systemctl is-active lees"), "active");

    // If the removal was a mistake, declaring the user again restores all access.
    assert.deepEqual(await apply({ lee: {} }), ["unlock user lee"]);
    assert.deepEqual(await accessOfLee(), fullAccess);

    await host.sh("systemctl stop lees; loginctl terminate-user lee || true");
    await eventually(async () => assert.equal((await host.try(["pgrep", "-U", "lee"])).code, 1), 60_000);
    assert.deepEqual(await apply({ lee: ABSENT }), ["remove user lee"]);
    await apply({ lee: {} });
    assert.equal(await canLogIn("lee"), false);
  });

  test("modes and owners for which sshd ignores the keys are repaired, or else reported", async () => {
    const users = { max: { sshKeys: [key] } };
    await apply(users);
    for (const damage of [
      "chmod 777 ~max/.ssh",
      "chmod 777 ~max",
      "chown root: ~max/.ssh",
      "chown -R daemon ~max/.ssh; chmod 755 ~max/.ssh; chmod 666 ~max/.ssh/authorized_keys",
    ]) {
      await host.sh(damage);
      assert.equal(await canLogIn("max"), false, damage);
      await apply(users);
      assert.equal(await canLogIn("max"), true, damage);
    }

    // The agent does not change a home that belongs to root, so it can only report this one.
    await host.sh("chown root: ~max; chmod 777 ~max");
    assert.match(await local.fails({ users }), /belongs to root and has mode 0777, so sshd ignores its keys/);
    await host.sh("chmod 755 ~max");
    assert.deepEqual(await apply(users), []);
    assert.equal(await canLogIn("max"), true);
  });
});
