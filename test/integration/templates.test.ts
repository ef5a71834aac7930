// Values, templates, peers and diffs through the server, on simulated hosts.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, describe } from "node:test";
import { ApplyRequest } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { packageFile } from "../../libs/base/package-files.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum, readyStateOf } from "../support/oakum.js";
import { sequentialTests } from "../support/sequential-tests.js";

const example = edited(readFileSync(packageFile("examples/web-stack.yaml"), "utf8"), "type: local", "type: simulated");
const cluster = example.split("\n---\n").at(-1);
const INDEX = "/srv/shop/site/index.html";

describe("profiles with values and templates", () => {
  const test = sequentialTests();
  const oakum = new Oakum();
  let balancer;
  let web;

  before(() => oakum.up());
  after(() => oakum.server.stop());

  const effective = (host) => oakum.get("host", host, "--effective");
  const refuses = (manifest, error) => oakum.fails(["apply", "-f", "-"], { code: 2, error, input: manifest });
  const planOf = (manifest, ...flags) => oakum.stdout(["plan", "-f", "-", ...flags], manifest);

  test("a plan for new hosts shows each shared diff once, and what they have yet to report as unknown", async () => {
    const needsFacts = {
      selector: { matchLabels: { "oakum/group": "front" } },
      files: { "/etc/workers": { template: "{{ host.facts.cpus * 2 }}" } },
      packages: { httpd: { when: 'host.facts.osFamily == "rhel"' } },
    };
    const plan = await planOf(documents(example, profile(needsFacts, "facts")));
    assert.equal(plan.match(/^\+server \{ listen 8080; root/gm).length, 1);
    assert.equal(plan.match(/^\+ {2}server shop-web-\w+ \(unknown\):8080 check$/gm).length, 2);
    assert.match(plan, /^\/etc\/workers on \S+:\n\(unknown until the new hosts have reported\)$/m);
    assert.match(plan, /unknown +package httpd +a condition in facts needs the host's facts/);
    assert.match(plan, /run +command first-run +`touch …`; its effects are unknown/);
    assert.doesNotMatch(plan, /replace-me/);
  });

  test("an unknown name is refused with its file and line, and nothing is stored", async () => {
    const line = example.split("\n").findIndex((text) => text.includes("peer.address")) + 1;
    const at = (message) =>
      new RegExp(`^(error: )?<stdin>:${line}:1: spec.files\\["/etc/haproxy/haproxy.cfg"\\].template: ${message}`, "m");
    await refuses(
      edited(example, ":{{ values.port }} check", ":{{ values.prot }} check"),
      at('values.prot is unknown; did you mean "port"\\? \\(in the group front of Cluster shop\\)'),
    );
    await refuses(edited(example, "peer.address", "peer.adress | trim"), at("peer.adress is unknown"));
    await refuses(edited(example, "peer.address", "address"), at("address is unknown; a template sees only"));
    await refuses(
      profile({ files: { "/a": { template: "{{ values.nowhere }}" } } }, "unused"),
      /line 1 of the template: values.nowhere is unknown/,
    );
    assert.deepEqual(await oakum.names("hostprofiles"), []);
  });

  test("a template that loops or grows without end is refused, also through the API", async () => {
    const loop = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    await refuses(profile({ files: { "/a": { template: loop } } }), /more than 2,000,000 steps/);

    const growing = kinds.hostProfile.complete({
      metadata: { name: "big" },
      spec: { files: { "/a": { template: "{{ 'a' * 999999999 }}" } } },
    });
    const request = { resources: [toResource({ kind: kinds.hostProfile, resource: growing })] };
    await assert.rejects(
      oakum.withApi((api) => api.apply(ApplyRequest.fromPartial(request))),
      /grows too large/,
    );
  });

  test("the balancer lists its peers by the time that the cluster is Ready", async () => {
    await oakum.converge(example);
    [balancer] = await oakum.names("hosts", "-l", "oakum/group=front");
    web = await oakum.names("hosts", "-l", "oakum/group=web");
    const { content } = (await effective(balancer)).spec.files["/etc/haproxy/haproxy.cfg"];
    assert.deepEqual(
      [...content.matchAll(/server (\S+) [\w:]+:8080/g)].map(([, name]) => name),
      web,
    );
    assert.deepEqual(await oakum.plan(example), []);
  });

  test("values override each other in order, and --effective says where each part came from", async () => {
    const project = resource("Project", "default", {
      values: { greeting: "project", a: "project" },
      hostValues: { [web[0]]: { greeting: "host" } },
    });
    const withGroupValue = edited(cluster, "replicas: 2}", "replicas: 2, values: {greeting: group}}");
    await oakum.converge(documents(project, withGroupValue));

    const first = await effective(web[0]);
    const second = await effective(web[1]);
    assert.equal(first.spec.files[INDEX].content, `host from ${web[0]}\n`);
    assert.equal(second.spec.files[INDEX].content, `group from ${web[1]}\n`);
    assert.deepEqual(
      first.origins.find(({ part }) => part === "value greeting"),
      {
        part: "value greeting",
        from: ["Project default, hostValues"],
        overrides: ["HostProfile web", "Project default", "Cluster shop", "Cluster shop, group web"],
        skipped: [],
      },
    );
    assert.equal(first.spec.files["/srv/shop/env"].content, "(hidden-by-oakum)");
    assert.deepEqual(await oakum.plan(documents(project, withGroupValue)), []);
  });

  test("values for a host that does not exist draw a warning", async () => {
    const misspelt = resource("Project", "default", { hostValues: { [`${web[0]}x`]: { a: 1 } } });
    assert.match(
      (await oakum.ok(["plan", "-f", "-"], misspelt)).stderr,
      new RegExp(`is no host of its own; did you mean "${web[0]}"`),
    );
  });

  test("a profile of higher priority overrides an entry, and an equal one that differs is a conflict", async () => {
    const overriding = (priority) =>
      profile(
        {
          selector: { matchLabels: { "oakum/host": web[0] } },
          priority,
          files: { [INDEX]: { content: "closed\n" } },
          packages: { x: { when: "false" } },
        },
        "closed",
      );
    await oakum.converge(overriding(1));
    const table = await oakum.stdout(["get", "host", web[0], "--effective"]);
    assert.match(table, /^file \/srv\/shop\/site\/index.html +HostProfile closed +overrides HostProfile web$/m);
    assert.match(table, /^package x +- +its condition in HostProfile closed is false$/m);

    await oakum.applyManifest(overriding(0));
    await eventually(async () =>
      assert.match(readyStateOf(await oakum.get("host", web[0])), /^ProfileConflict: the profiles closed and web/),
    );
    await oakum.ok(["delete", "hostprofile", "closed", "--yes"]);
  });

  test("a change of a value is shown as diffs, also in markdown", async () => {
    const moved = edited(cluster, "port: 8080", "port: 9090");
    const diff = `/etc/nginx/conf.d/shop.conf on ${web.join(", ")}:\n@@ -1,1 +1,1 @@\n-server { listen 8080; root /srv/shop/current; }\n+server { listen 9090; root /srv/shop/current; }\n`;
    assert.ok((await planOf(moved)).includes(diff));
    assert.match(
      await planOf(moved, "-o", "markdown"),
      /```diff\n[^`]*\n-server \{ listen 8080;[^`]*\n\+server \{ listen 9090;/,
    );
  });

  test("removing a value that a stored profile needs is refused", () =>
    refuses(
      edited(cluster, "port: 8080, ", ""),
      /spec: this would break HostProfile balancer, .*values.port is unknown/,
    ));

  test("a leaving host is not changed while the balancer still sends it requests", async () => {
    const shrunk = edited(example, "replicas: 2", "replicas: 1");
    await oakum.converge(example);
    await oakum.ok(["host", "hold", balancer, "--reason", "a test"]);
    await oakum.applyManifest(shrunk);
    await oakum.waitForOutput(["why", "cluster", "shop"], /must first drop/);
    const [leaving] = Object.keys((await oakum.get("disruptionbudget", "shop")).spec.claims);
    const staying = web.find((name) => name !== leaving);

    await oakum.applyManifest(edited(shrunk, "{{ values.greeting }} from", "{{ values.greeting }}, from"));
    await eventually(async () => {
      assert.deepEqual(
        (await oakum.get("host", leaving)).status.pending.map(({ target }) => target),
        [INDEX],
      );
      assert.match((await effective(staying)).spec.files[INDEX].content, /, from/);
      assert.match(readyStateOf(await oakum.get("host", staying)), /^Converged/);
      assert.deepEqual((await oakum.get("disruptionbudget", "shop")).spec.permits ?? {}, {});
    });

    await oakum.ok(["host", "unhold", balancer, "--yes"]);
    await oakum.converge(example);
  });

  test("a shrinking group does not hold up a balancer that has to be restarted to drop its peer", async () => {
    await oakum.converge(
      edited(edited(example, "reload: [haproxy]", "restart: [haproxy]"), "replicas: 2", "replicas: 1"),
    );
    const events = await oakum.events();
    const restart = events.findLastIndex(({ message }) => message.startsWith("restart service haproxy"));
    const removal = events.findLastIndex(
      ({ subject, message }) => subject.kind === "Machine" && /instance is released/.test(message),
    );
    assert.ok(restart >= 0 && restart < removal, events.map(({ message }) => message).join("\n"));
  });

  test("a machine of no cluster is kept until its followers have dropped it", async () => {
    const machine = JSON.stringify({
      apiVersion: "oakum/v1",
      kind: "Machine",
      metadata: { name: "cache", labels: { role: "cache" } },
      spec: { provider: "lab" },
    });
    const following = {
      selector: { matchLabels: { "oakum/group": "front" } },
      peers: { caches: { matchLabels: { role: "cache" } } },
      files: { "/etc/caches": { template: "{{ peers.caches | length }}" } },
    };
    // A machine of no cluster is Ready without its followers. It comes first, so that the balancer's first list has it.
    await oakum.converge(machine);
    await oakum.converge(profile(following, "following"));
    await eventually(async () =>
      assert.deepEqual((await oakum.get("host", "cache")).status.asPeer, { listed: true, awaited: [] }),
    );

    await oakum.ok(["host", "hold", balancer, "--reason", "a test"]);
    await oakum.ok(["delete", "machine", "cache", "--yes"]);
    await oakum.waitForOutput(["why", "machine", "cache"], new RegExp(`${balancer} must first drop cache from`));
    await oakum.ok(["host", "unhold", balancer, "--yes"]);
    await eventually(async () => assert.ok(!(await oakum.names("machines")).includes("cache")));
  });

  test("a viewer sees no value, and cannot ask for a host's effective profile", async () => {
    const viewer = await oakum.createUser("viewer", "--role", "viewer");
    assert.doesNotMatch(await viewer.stdout(["get", "clusters", "-o", "yaml"]), /Welcome/);
    await viewer.fails(["get", "host", balancer, "--effective"], { error: /operator/ });
  });
});
