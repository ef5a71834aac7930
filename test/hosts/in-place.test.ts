// Edits of a protected InPlace group, on a real host that holds data. The tests run in order and build on each other.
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
const LARGER = classOf(["base"], { constraints: { memory: "1GiB" } });

describe("edits of a protected InPlace group on a real host", await withRealHosts(), () => {
  const test = sequentialTests();
  const lab = new Lab();
  let host;
  let init;

  async function assertUntouched() {
    assert.deepEqual(
      [await lab.names("machines"), await host.init(), await host.sh("cat /srv/rows")],
      [[host.name], init, "42"],
    );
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
    init = await host.init();
    await host.put("/srv/rows", "42");
  });
  after(async () => {
    await lab.run(["apply", "-f", "-"], clusterOf(false));
    await lab.stop();
  });

  test("one more profile installs its package, as plan says, and is done when apply --wait returns", async () => {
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
    for (const edit of [clusterOf(true, "bd"), LARGER])
      await assertRefused(edit, ["--allow-destroy"], "under deletionProtection");
    await lab.converge(clusterOf(false));
    for (const edit of [clusterOf(false, "bd"), LARGER]) await assertRefused(edit, [], "pass --allow-destroy");
  });

  test("once it is confirmed, the new size replaces the host, and apply says so", async () => {
    const { stdout } = await lab.ok(["apply", "-f", "-", "--allow-destroy", "--wait"], LARGER);
    assert.match(stdout, new RegExp(`changing constraints of the group db replaces ${host.name}`));
    const [successor, ...others] = await realHosts(lab);
    assert.deepEqual([successor.name === host.name, others, await host.init()], [false, [], undefined]);
  });
});
