// The example profiles for PostgreSQL, node_exporter and sshd, and the one for users of Ansible, applied as they are to a real host.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, resource } from "../support/manifests.js";
import { codeBlocksOf, readPage } from "../support/manual.js";
import { startHostWithoutAgent } from "./agent.js";

const exampleOf = (name) => readFileSync(packageFile(`examples/${name}.yaml`), "utf8");

describe("the example profiles on a real host", await withRealHosts(), () => {
  const lab = new Lab();
  let host;
  let local;

  before(async () => {
    ({ host, local } = await startHostWithoutAgent(lab));
  });
  after(() => lab.stop());

  async function convergeAndStay(manifest) {
    const changes = await local.apply(manifest);
    assert.deepEqual(await local.plan(manifest), []);
    assert.deepEqual(await local.apply(manifest), [], "a second pass changes nothing");
    return changes;
  }

  test("postgresql.yaml makes a role that logs in with its password, whatever that has in it", async () => {
    const logIn = (password) =>
      host.try([
        "env",
        `PGPASSWORD=${password}`,
        "psql",
        "-h",
        "127.0.0.1",
        "-U",
        "app",
        "-Atc",
        "show shared_buffers",
      ]);
    await convergeAndStay(exampleOf("postgresql"));
    assert.equal((await logIn("replace-me")).stdout, "1GB\n");

    const password = `it's "x"; \\q {{ 1 }} $(id) é`;
    const changed = edited(exampleOf("postgresql"), "replace-me", JSON.stringify(password));
    assert.deepEqual(await convergeAndStay(changed), ["run command role"]);
    assert.equal((await logIn(password)).code, 0);
    assert.match((await logIn("replace-me")).stderr, /password authentication failed/);

    await host.run(["runuser", "-u", "postgres", "--", "psql", "-c", "ALTER ROLE app PASSWORD 'drift'"]);
    assert.deepEqual(await local.apply(changed), ["run command role"]);
    assert.equal((await logIn(password)).code, 0);
  });

  test("node-exporter.yaml runs the program from an archive", async () => {
    // Hosts have no route out, so Debian's build is packed as the makers pack theirs, and served from the host itself.
    const architecture = await host.sh("dpkg --print-architecture");
    const folder = `node_exporter-1.8.2.linux-${architecture}`;
    const digest = await host.sh(`mkdir -p /srv/mirror/v1.8.2/${folder}; cd /srv/mirror/v1.8.2
      apt-get download -qq prometheus-node-exporter 2>/dev/null
      dpkg-deb --fsys-tarfile *.deb | tar -xO ./usr/bin/prometheus-node-exporter > ${folder}/node_exporter
      chmod +x ${folder}/node_exporter; tar -czf ${folder}.tar.gz ${folder}; sha256sum ${folder}.tar.gz | cut -c-64`);
    const exporterMirror = await host.serve("/srv/mirror", 8099);
    const project = resource("Project", "default", {
      values: { exporterMirror, exporterDigests: { [architecture]: digest } },
    });

    await convergeAndStay(documents(project, exampleOf("node-exporter")));
    const metrics = await (await fetch(`http://${host.address}:9100/metrics`)).text();
    assert.match(metrics, /^node_exporter_build_info/m);
    assert.equal(await host.sh("systemctl show --value -p User node_exporter"), "node_exporter");
  });

  test("hardened-sshd.yaml lets in the administrator's key, and nobody else", async () => {
    await host.install("openssh-client");
    const key = await host.sh('ssh-keygen -q -t ed25519 -N "" -f /root/key; cat /root/key.pub');
    await convergeAndStay(exampleOf("hardened-sshd").replace(/ssh-ed25519 \S+ replace-me/, key));

    await host.sh("install -D --mode=600 /root/key.pub /root/.ssh/authorized_keys");
    const logIn = (user) =>
      host.try([
        "ssh",
        "-i",
        "/root/key",
        "-oBatchMode=yes",
        "-oStrictHostKeyChecking=no",
        `${user}@127.0.0.1`,
        "sudo id -un",
      ]);
    assert.equal((await logIn("admin")).stdout, "root\n");
    assert.match((await logIn("root")).stderr, /Permission denied \(publickey\)/);
    assert.match(await host.sh("sshd -T"), /^x11forwarding no$/m);
    assert.ok(Number(await host.sh("awk '!/^#/ { print $5 }' /etc/ssh/moduli | sort -n | sed -n 1p")) >= 3071);
  });

  test("the profile in the guide for users of Ansible diverts a file, and sets a key in another", async () => {
    const [{ text }] = codeBlocksOf(readPage("docs/how-to/coming-from-ansible.md"));
    await convergeAndStay(text);
    assert.match(await host.sh("cat /etc/issue.distrib"), /^Debian/);
    assert.match(await host.sh("cat /etc/issue"), /^This is /);
    assert.equal(await host.sh("grep SystemMaxUse /etc/systemd/journald.conf"), "SystemMaxUse=500M");
  });
});
