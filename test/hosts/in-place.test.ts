// Edits of a protected InPlace group, on a real host that holds data.
import assert from "node:assert/strict";
import { after, before, describe } from "node:test";
import { realHosts, withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { documents, profile, resource } from "../support/manifests.js";
import { sequentialTests } from "../support/sequential-tests.js";

const classOf = (profiles, machine = {}) =>
  resource("ClusterClass", "data", {
    provisioner: "plain",
    workers: {
      deployments: [{ name: "db", machine: { provider: "lab", ...machine }, strategy: { type: "InPlace" }, profiles }],
    },
  });

const clusterOf = (deletionProtection, name = "db") =>
  resource("Cluster", "shop", {
    class: "data",
    classRevision: "latest",
    deletionProtection,
    workers: { deployments: [{ name, class: "db" }] },
  });

const LARGER_CLASS = classOf(["base"], { constraints: { memory: "1GiB" } });

describe("edits of a protected InPlace group on a real host", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let firstInit;

  /** Asserts that the host is still the same machine, has not rebooted, and has its data. */
  async function assertUntouched() {
    assert.deepEqual(await lab.names("machines"), [host.name]);
    assert.deepEqual(await host.init(), firstInit);
    assert.equal(await host.sh("cat /srv/rows"), "42");
  }

  async function assertRefused(manifest, flags, pattern) {
    const { code, stderr } = await lab.run(["apply", "-f", "-", ...flags], manifest);
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`${pattern}.*\n.* ${host.name}`));
    await assertUntouched();
  }

  before(async () => {
    await lab.up();
    await lab.converge(
      documents(
        resource("Provider", "lab", { type: "local" }),
        profile({}, "base"),
        classOf(["base"]),
        clusterOf(true),
      ),
      "10m",
    );
    [host] = await realHosts(lab);
    firstInit = await host.init();
    await host.put("/srv/rows", "42");
  });
  after(async () => {
    await lab.run(["apply", "-f", "-"], clusterOf(false));
    await lab.stop();
  });

  test("one more profile installs its package, as the plan says, before apply --wait returns", async () => {
    const edit = documents(profile({ packages: { hello: {} } }, "tools"), classOf(["base", "tools"]));
    const steps = (await lab.plan(edit)).filter(({ kind }) => kind === "Host" || kind === "Machine");
    assert.deepEqual(
      steps.map(({ name, action, target }) => [name, action, target]),
      [[host.name, "install", "hello"]],
    );

    await lab.converge(edit);
    assert.ok(await host.versionOf("hello"));
    await assertUntouched();
  });

  test("taking the profile away again keeps the host, and frees the profile for deletion", async () => {
    await lab.converge(classOf(["base"]));
    await lab.ok(["delete", "hostprofile", "tools", "--yes"]);
    await assertUntouched();
  });

  test("a typo in the group's name and a new size are refused, under deletionProtection even with the flag", async () => {
    for (const edit of [clusterOf(true, "bd"), LARGER_CLASS]) {
      await assertRefused(edit, ["--allow-destroy"], "under deletionProtection");
    }

    await lab.converge(clusterOf(false));
    for (const edit of [clusterOf(false, "bd"), LARGER_CLASS]) await assertRefused(edit, [], "pass --allow-destroy");
  });

  test("with --allow-destroy, the new size replaces the host, and apply says so", async () => {
    const { stdout } = await lab.ok(["apply", "-f", "-", "--allow-destroy", "--wait"], LARGER_CLASS);
    assert.match(stdout, new RegExp(`changing constraints of the group db replaces ${host.name}`));
    const [successor, ...others] = await realHosts(lab);
    assert.notEqual(successor.name, host.name);
    assert.deepEqual(others, []);
    assert.equal(await host.init(), undefined);
  });
});
