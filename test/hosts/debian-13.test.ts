// The other files here run on Debian 13 only when OAKUM_DEBIAN_RELEASE is trixie. This file always does.
import assert from "node:assert/strict";
import { after, describe } from "node:test";
import { edited } from "../support/edit-text.js";
import { example } from "../support/example-manifest.js";
import { pageOf, probe, realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile } from "../support/manifests.js";
import { Repository, Signer } from "../support/repository.js";
import { sequentialTests } from "../support/sequential-tests.js";

const SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ada@example.com";

function manifestWithOs(os) {
  const [provider, , ...cluster] = edited(example, "replicas: 3", "replicas: 1").split("\n---\n");
  return edited(documents(provider, profile({}), ...cluster), "{provider: lab}", `{provider: lab, os: ${os}}`);
}

describe("a host of Debian 13", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  after(() => lab.stop());

  test("boots and enrols for a machine whose os is debian-13, and a misspelt os is refused", async () => {
    await lab.up();
    const { stderr } = await lab.run(["apply", "-f", "-"], manifestWithOs("debian13"));

    await lab.converge(manifestWithOs("debian-13"), "10m");
    assert.match(stderr, /has no os "debian13"; give debian-12 or debian-13/);
    [host] = await realHosts(lab);
    assert.match((await lab.statusOf(host)).facts.os, /^Debian GNU\/Linux 13/);
  });

  test("converges on a profile with every area that a container has", async () => {
    const repository = new Repository(await new Signer().make());
    for (const version of ["1.0-1", "2.0-1"]) await repository.add("tool", version);

    const everyArea = {
      repositories: await repository.publish([host]),
      packages: { tool: { version: "1.0" }, "nginx-light": {}, sudo: {}, telnet: { state: "absent" } },
      updates: { scope: "security" },
      files: { "/var/www/html/index.html": { content: "Debian 13\n", mode: "0644", restart: ["nginx"] } },
      services: { nginx: { state: "running" } },
      users: { ada: { sudo: true, sshKeys: [SSH_KEY] } },
      sysctls: { "net.ipv4.tcp_fin_timeout": "31" },
      hostname: "thirteen",
      firewall: { allow: { http: { ports: [80] } } },
    };
    await lab.converge(profile(everyArea), "5m");

    assert.equal(await host.versionOf("tool"), "1.0-1");
    assert.equal(await host.sh("apt-mark showhold"), "tool");
    assert.equal(await pageOf(host), "Debian 13\n");
    assert.equal(await probe(host, 81), "dropped");
    assert.equal(await host.sh("runuser -u ada -- sudo -n grep ^ssh /home/ada/.ssh/authorized_keys"), SSH_KEY);
    assert.equal(await host.sh("cat /proc/sys/net/ipv4/tcp_fin_timeout /proc/sys/kernel/hostname"), "31\nthirteen");
    await host.sh("apt-get update --error-on=any; apt-get check");
  });
});
