// What a commit may destroy, and with whose rights. The hosts are simulated.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { newRepository } from "../support/git.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const oakum = new Oakum();
const repository = await newRepository();
before(async () => {
  await oakum.up();
  await oakum.converge(resource("Provider", "sim", { type: "simulated" }));
});
after(() => oakum.server.stop());

const machines = () => oakum.names("machines");

function applySource(settings = {}) {
  return oakum.applyManifest(
    resource("GitSource", "fleet", { url: repository.bare, interval: "1h", prune: true, ...settings }),
  );
}

/** Returns the files of a commit that declares the cluster `git` with one group. */
function fleet(groupName, settings = {}) {
  const clusterClass = resource("ClusterClass", "git", {
    provisioner: "plain",
    workers: { deployments: [{ name: "db", machine: { provider: "sim" } }] },
  });
  const workers = { deployments: [{ name: groupName, class: "db" }] };
  const cluster = resource("Cluster", "git", { class: "git", classRevision: "latest", workers, ...settings });
  return { "desired/fleet.yaml": documents(clusterClass, cluster) };
}

/** Pushes a commit, and resolves to all that its run prints. */
async function push(files) {
  await repository.push(files);
  const { stdout, stderr } = await oakum.run(["git", "run", "--until-ready"]);
  return stdout + stderr;
}

test("a commit needs allowPrune to destroy machines", async () => {
  await applySource();
  await push(fleet("db"));
  const [machine] = await machines();

  assert.match(
    await push(fleet("bd")),
    new RegExp(`changes nothing:\n.*set allowPrune on the cluster: .*destroys ${machine}`),
  );
  assert.match((await oakum.run(["plan", "--source", "fleet"])).stderr, /set allowPrune/);
  assert.match(await push(fleet("bd", { allowPrune: true, deletionProtection: true })), /under deletionProtection/);
  assert.deepEqual(await machines(), [machine]);

  await push(fleet("bd", { allowPrune: true }));
  assert.match((await machines()).join(), /^git-bd-\w+$/);
});

test("a commit has only an operator's rights, also to prune, unless its source grants more", async () => {
  await applySource();
  const files = {
    "desired/provider.yaml": resource("Provider", "pushed", { type: "simulated" }),
    // A commit that declares nothing at all is refused, so this stays when the Provider is removed.
    "desired/profile.yaml": profile({}),
  };
  assert.match(await push(files), /creating Provider pushed needs an admin.*set installationAdmin on the GitSource/);

  await applySource({ installationAdmin: true });
  await oakum.ok(["git", "run", "--once"]);
  await applySource();
  await push({ "desired/provider.yaml": null });

  const { leftovers } = (await oakum.get("gitsource", "fleet")).status;
  assert.match(leftovers[0].reason, /does not have installationAdmin/);
  assert.deepEqual(await oakum.names("providers"), ["pushed", "sim"]);
});
