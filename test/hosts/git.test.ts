// A GitSource whose repository is behind a real sshd, on a host that oakum also manages.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe } from "node:test";
import { parse } from "yaml";
import { run } from "../../libs/base/programs.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";

describe("git over SSH", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  const keyFile = join(scratch(), "deploy");
  let host;

  const sourceManifest = async () =>
    documents(
      resource("Secret", "deploy", { data: { key: readFileSync(keyFile, "utf8") } }),
      resource("GitSource", "fleet", {
        url: `root@${host.address}:/srv/fleet.git`,
        current: "current.yaml",
        secrets: "secrets.yaml",
        interval: "1h",
        installationAdmin: true,
        ssh: {
          key: { name: "deploy", key: "key" },
          hostKeys: [await host.sh("cat /etc/ssh/ssh_host_ed25519_key.pub")],
        },
      }),
    );

  async function push(path, content) {
    await host.put(`/srv/work/${path}`, content);
    // oakum pushes to the same branch, so a push may have to be rebased first.
    await host.sh(`cd /srv/work; git add --all; git commit --quiet -m edit
      until git push --quiet origin HEAD:main; do git pull --quiet --rebase origin main; done`);
  }

  before(async () => {
    [host] = await lab.start(1);
    await host.install("openssh-server", "git");
    await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keyFile]);
    await host.put("/root/.ssh/authorized_keys", readFileSync(`${keyFile}.pub`, "utf8"));
    await host.sh(`export HOME=/root; git config --system user.name Ann; git config --system user.email ann@example.com
      git init --quiet --bare -b main /srv/fleet.git; git clone --quiet /srv/fleet.git /srv/work; systemctl start ssh`);
  });
  after(() => lab.stop());

  test("a push creates a cluster, and oakum pushes the current state back", async () => {
    const deployments = [{ name: "one", machine: { provider: "sim" } }];
    const cluster = resource("Cluster", "from-git", {
      class: "small",
      workers: { deployments: [{ name: "one", class: "one" }] },
    });
    await push(
      "desired/a.yaml",
      documents(
        resource("Provider", "sim", { type: "simulated" }),
        resource("ClusterClass", "small", { provisioner: "plain", workers: { deployments } }),
        cluster,
      ),
    );

    await lab.applyManifest(await sourceManifest());
    await lab.ok(["git", "run", "--until-ready"]);
    const { name, ready } = parse(await host.sh("git -C /srv/fleet.git show main:current.yaml")).resources.at(-1);
    assert.equal(name, "from-git");
    assert.equal(ready, true);
  });

  test("a changed secret reaches a file on the host", async () => {
    await lab.ok(["secret", "set", "db/password"], "first");
    const selector = { matchLabels: { "oakum/cluster": "shop" } };
    await push(
      "desired/b.yaml",
      profile({ selector, files: { "/etc/db.password": { secret: { name: "db", key: "password" } } } }, "db"),
    );
    await lab.ok(["git", "run", "--until-ready"]);
    assert.equal(await host.sh("cat /etc/db.password"), "first");

    await lab.ok(["secret", "set", "db/password"], "second");
    await lab.ok(["git", "run", "--until-ready"]);
    assert.equal(await host.sh("cat /etc/db.password"), "second");
  });

  test("a changed host key is refused until it is pinned, and nothing is deleted meanwhile", async () => {
    await host.sh("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh");
    await push("desired/c.yaml", profile({}, "later"));
    assert.match((await lab.run(["git", "sync"])).stderr, /shows a host key that is not in ssh\.hostKeys/);
    assert.deepEqual(await lab.names("hostprofiles"), ["db", "web"]);
    assert.deepEqual(await lab.names("clusters"), ["from-git", "shop"]);

    // The manifest pins whichever key the host has now.
    await lab.applyManifest(await sourceManifest());
    await lab.ok(["git", "sync"]);
    assert.deepEqual(await lab.names("hostprofiles"), ["db", "later", "web"]);
  });
});
