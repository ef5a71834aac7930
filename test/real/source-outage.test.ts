// A running agent through the outage of a declared source. It waits for the agent's own retry.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { eventually } from "../support/eventually.js";
import { withRealHosts } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { Repository, Signer } from "../support/repository.js";

describe("an agent whose sources fail", await withRealHosts("gpg", "gnupg"), () => {
  const lab = new Lab();
  let host;

  before(async () => {
    [host] = await lab.start(1);
    await host.sh("rm -f /etc/apt/sources.list.d/*; echo 'deb file:/srv/nowhere ./' > /etc/apt/sources.list");
  });
  after(() => lab.stop());

  test("it takes the other sources' updates during an outage, and is Ready again when the source is back", async () => {
    const signer = await new Signer().make();
    const repositories = {};
    for (const name of ["steady", "shaky"]) {
      const repository = new Repository(signer);
      for (const version of ["1", "2"]) await repository.add(name, version);
      Object.assign(repositories, await repository.publish([host], name));
    }
    await lab.convergeProfile({ repositories, packages: { steady: { version: "1" }, shaky: { version: "1" } } });
    await lab.waitForWarning(host, /cannot read the host's source file:\/srv\/nowhere/);

    await host.sh("mv /srv/shaky /srv/away");
    await lab.applyProfile({ repositories, updates: { scope: "all" } });
    await eventually(async () => assert.equal(await host.versionOf("steady"), "2"), 90_000);
    await lab.waitForState(host, /repository shaky-stable: cannot read file:\/srv\/shaky/);

    await host.sh("mv /srv/away /srv/shaky");
    await eventually(async () => assert.equal(await host.versionOf("shaky"), "2"), 200_000);
    await lab.waitForState(host, /^Converged/);
  });

  test("an install that has failed for a dead source names it, and succeeds once that is back", async () => {
    const signer = await new Signer().make();
    const repository = new Repository(signer);
    await repository.add("late", "1");
    await repository.publish([host], "late");
    await host.put("/etc/apt/keyrings/late.asc", await signer.publicKey());
    await host.put("/etc/apt/sources.list", "deb [signed-by=/etc/apt/keyrings/late.asc] file:/srv/back stable main\n");
    await lab.applyProfile({ packages: { late: {} } });
    await lab.waitForState(host, /package late: .*file:\/srv\/back stable.* cannot be read/);

    await host.sh("mv /srv/late /srv/back");
    // Complete package lists are reused for a minute. This shorter timeout shows that incomplete ones are not.
    await lab.waitForState(host, /^Converged/, 50_000);
  });
});
