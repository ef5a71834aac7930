// Tests a GitSource against a real bare repository. The tests run in order and build on each other.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { readFileSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:https";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before, describe } from "node:test";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { armor } from "age-encryption";
import { parse, stringify } from "yaml";
import { HookResponse, LifecycleHookServiceService, TopologyServiceService } from "../../libs/api/index.js";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { Authority } from "../../libs/pki/authority.js";
import { runCli } from "../support/commands.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { newRepository } from "../support/git.js";
import { documents, profile, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";
import { scratch } from "../support/scratch.js";
import { sequentialTests } from "../support/sequential-tests.js";
import { unless } from "../support/skip.js";
import { debianTool } from "../support/tools.js";

const age = await debianTool("age", "age");

/** Serves the repository through git's CGI program, to the user `oakum` with the password `planted-token`. */
async function serveGitOverHttps(t, repository) {
  const { certificate, key } = Authority.generate("test");
  const tls = new Authority(certificate, key).issue({ type: "service", name: "git" });
  const server = createServer({ cert: tls.certificate, key: tls.key }, async (incoming, response) => {
    if (incoming.headers.authorization !== `Basic ${btoa("oakum:planted-token")}`)
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();

    const [path, query] = incoming.url.split("?");
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: dirname(repository.bare),
      GIT_HTTP_EXPORT_ALL: "1",
      REMOTE_USER: "oakum",
      PATH_INFO: path,
      QUERY_STRING: query,
    };
    const backend = spawn("git", ["http-backend"], {
      env: {
        ...env,
        REQUEST_METHOD: incoming.method,
        CONTENT_TYPE: incoming.headers["content-type"],
        HTTP_CONTENT_ENCODING: incoming.headers["content-encoding"],
      },
    });

    incoming.pipe(backend.stdin.on("error", () => {}));
    const cgiOutput = await buffer(backend.stdout);
    response
      .writeHead(200, { "content-type": /Content-Type: (.*)\r/.exec(cgiOutput.toString("latin1"))[1] })
      .end(cgiOutput.subarray(cgiOutput.indexOf("\r\n\r\n") + 4));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  return { port: server.address().port, certificate };
}

describe("a GitSource", unless(age.obstacle), () => {
  const test = sequentialTests();
  const oakum = new Oakum();
  const keyFile = join(scratch(), "ann.key");
  const shop = edited(simulatedExample, "replicas: 3", "replicas: 1");
  const FLEET = { project: "", name: "fleet" };
  let repository;

  /** Returns the example GitSource, pointed at the test's repository and polling hourly. `more` extends its spec. */
  const gitSourceManifest = (more = "") =>
    `${readFileSync(packageFile("examples/git-source.yaml"), "utf8").replace("/srv/git/fleet.git", repository.bare).replace("30s", "1h")}  installationAdmin: true\n${more}`;
  const withTopology = (work) => oakum.withApi((_, connection) => work(connection.stub(TopologyServiceService)));
  const sync = (more) =>
    withTopology(async (api) => (await api.syncGitSource({ ...FLEET, acceptRewrite: false, ...more })).status);

  /** Runs the source, and asserts that its state, written as `REASON: message`, matches. Resolves to its status. */
  async function syncExpecting(pattern, options) {
    const status = await sync(options);
    const [{ reason, message }] = status.conditions;
    assert.match(`${reason}: ${message}`, pattern);
    return status;
  }

  /** Resolves to what oakum has last written back to the repository. */
  const currentFile = async () => parse(await repository.show("current.yaml"));

  /** Resolves to one line for each resource, with its kind, name and generation. */
  const storedResources = () =>
    oakum.withApi(async (system) => {
      const lists = ["Cluster", "ClusterClass", "HostProfile", "Provider", "Secret"].map((kind) =>
        system.listResources({ kind }),
      );
      return (await Promise.all(lists)).flatMap(({ items }) =>
        items.map(({ kind: { $case, value } }) => `${$case} ${value.metadata.name} ${value.metadata.generation}`),
      );
    });

  let pushCount = 0;

  /** Pushes these files along with a change that is new each time, and asserts that the commit is applied. */
  async function pushAndExpectApplied(files = {}) {
    const commit = await repository.push({
      "desired/notes.yaml": profile({ sysctls: { "net.ipv4.tcp_syn_retries": String(++pushCount) } }, "notes"),
      ...files,
    });
    assert.equal((await syncExpecting(/^Applied/)).appliedCommit, commit);
    assert.deepEqual([(await currentFile()).appliedCommit, (await currentFile()).errors], [commit, []]);
  }

  before(async () => {
    repository = await newRepository();
    await oakum.up();
  });
  after(() => oakum.server.stop());

  test("a push creates a cluster, and oakum commits current.yaml in return", async () => {
    await oakum.applyManifest(gitSourceManifest());
    assert.match((await oakum.run(["git", "run", "--once"])).stderr, /has no branch main; push one/);
    const commit = await repository.push({
      "desired/shop.yaml": Buffer.from(`\uFEFF${shop}`, "utf16le"),
      "desired/README.md": "not: [a manifest",
    });
    assert.match(
      await oakum.stdout(["git", "run", "--until-ready"]),
      new RegExp(`at commit ${commit}, with 4 resources`),
    );

    const { resources, ...head } = await currentFile();
    assert.deepEqual(head, { commit, appliedCommit: commit, errors: [] });
    assert.deepEqual(
      resources.map(({ kind, ready, machines }) => [kind, ready, machines?.length]),
      [
        ["Provider", true, undefined],
        ["HostProfile", true, undefined],
        ["ClusterClass", undefined, undefined],
        ["Cluster", true, 1],
      ],
    );
    assert.equal((await repository.authors())[0], "oakum");
    assert.match(
      await oakum.stdout(["events", "cluster", "shop"]),
      new RegExp(`Created +git:fleet .*from commit ${commit.slice(0, 8)}`),
    );
  });

  test("ten idle runs make no commit and change no resource, and requests during a run are merged into one more run", async () => {
    const tip = await repository.tip();
    const resources = await storedResources();
    for (let runs = 0; runs < 10; runs++) await syncExpecting(/^Applied/);
    assert.deepEqual([await repository.tip(), await storedResources()], [tip, resources]);

    // A hook blocks the run in its push until the gate file exists, while eight more requests arrive.
    const gate = join(scratch(), "gate");
    repository.setHook(
      "pre-receive",
      `[ "$GIT_AUTHOR_NAME" = Ann ] || { touch ${gate}.in; until [ -e ${gate} ]; do sleep 0.05; done; }`,
    );
    await repository.push({ "desired/empty.yaml": "# nothing\n" });
    const firstSync = sync();
    await eventually(() => readFileSync(`${gate}.in`));
    const readStatus = () => withTopology(async (api) => (await api.getGitSource(FLEET)).status);
    const { requests } = await readStatus();
    const laterSyncs = Array.from({ length: 8 }, () => sync());
    await eventually(async () => assert.equal((await readStatus()).requests, requests + 8));
    const answered = new Set();
    await oakum.withApi(async (_, connection) => {
      for await (const { changed } of connection
        .stub(TopologyServiceService)
        .watchGitSources({ project: "", labelSelector: "", resumeToken: "" }, AbortSignal.timeout(30_000))) {
        writeFileSync(gate, "");
        answered.add(changed[0].status.answered);
        if (answered.has(requests + 8)) break;
      }
    });
    await Promise.all([firstSync, ...laterSyncs]);
    assert.deepEqual([...answered], [requests - 1, requests, requests + 8]);
    repository.removeHook("pre-receive");
  });

  test("resources from git cannot be edited in other ways, but pauses and holds work", async () => {
    for (const args of [
      ["scale", "shop", "front", "2"],
      ["delete", "cluster", "shop", "--yes"],
    ]) {
      assert.match(
        (await oakum.run(args)).stderr,
        /Cluster shop comes from GitSource fleet \(desired on main of .*fleet\.git\)/,
      );
    }
    await oakum.applyManifest(shop);
    await oakum.ok(["pause", "shop"]);
    await oakum.ok(["host", "hold", (await oakum.names("hosts"))[0], "--reason", "test", "--for", "1s"]);
    await syncExpecting(/^Applied/);
    assert.equal((await oakum.get("cluster", "shop")).spec.paused, true);

    await oakum.ok(["resume", "shop"]);

    await oakum.ok(["git", "pause"]);
    await oakum.applyManifest(edited(shop, "Managed by oakum", "An incident"));
    await syncExpecting(/^Paused/);
    await oakum.ok(["git", "resume"]);
    await syncExpecting(/^Applied/);
    assert.deepEqual(await oakum.plan(shop), []);
  });

  test("a bad commit changes nothing, and is reported with its commit, file and line", async () => {
    const validFiles = { "desired/more.yaml": profile({}, "more") };
    const cases = [
      [
        {
          "desired/bad.yaml": "apiVersion: oakum/v1\nkind: HostProfile\nmetadata: {name: bad}\nspec:\n  pakages: {}\n",
        },
        /desired\/bad\.yaml:5:3: spec\.pakages: unknown field/,
      ],
      [
        { "desired/bad.yaml": `\n${resource("Cluster", "bad", { class: "wbe" })}` },
        /desired\/bad\.yaml:2:\d+: spec\.class: no ClusterClass named "wbe"/,
      ],
      [{ "desired/bad.yaml": resource("Secret", "s", { data: { a: "planted" } }) }, /a Secret here is in the clear/],
      [
        { "desired/bad.yaml": profile({}, "bad").replace('"bad"', '"bad","project":"other"') },
        /keeps only the project default/,
      ],
      [
        { "desired/bad.yaml": (path) => symlinkSync(join(oakum.dataDir, "master.key"), path) },
        /desired\/bad\.yaml:1:1: document: this is a link, which oakum never follows/,
      ],
      [
        { "desired/bad.yaml": null, "secrets.yaml": (path) => symlinkSync("/etc/passwd", path) },
        /secrets\.yaml is a link/,
      ],
      [{ "secrets.yaml": null, desired: null }, /desired:1:1: document: it is missing or declares nothing/],
      [{ desired: (path) => symlinkSync("/etc", path) }, /desired:1:1: document: this is a link/],
    ];
    const resources = await storedResources();
    for (const [files, pattern] of cases) {
      const commit = await repository.push({ ...(!("desired" in files) && validFiles), ...files });
      await syncExpecting(new RegExp(`^InvalidCommit: commit ${commit.slice(0, 8)} changes nothing`));
      const { errors, ...file } = await currentFile();
      assert.match(errors.join("\n"), pattern);
      assert.deepEqual(
        [file.commit, file.appliedCommit === commit, await storedResources()],
        [commit, false, resources],
      );
    }
    const { code, stderr } = await oakum.run(["git", "run", "--once"]);
    assert.equal(code, 2, stderr);
    assert.match(stderr, /changes nothing:\ndesired:1:1/);
    await pushAndExpectApplied({ desired: null, "desired/shop.yaml": shop, "desired/notes.yaml": null });
  });

  test("a profile's sources come from the same commit, and a change of one alone is applied", async () => {
    const files = { "/etc/app.yaml": { source: "files/app.yaml" }, "/etc/name": { templateSource: "files/name.j2" } };
    const sources = { "desired/files/app.yaml": "a: 1\n", "desired/files/name.j2": "{{ host.name }}" };
    await pushAndExpectApplied({ ...sources, "desired/sourced.yaml": profile({ files }, "sourced") });

    await repository.push({ "desired/files/app.yaml": "a: 2\n" });
    await syncExpecting(/^Applied/);
    const stored = (await oakum.get("hostprofile", "sourced")).spec.files;
    assert.deepEqual([stored["/etc/app.yaml"].content, stored["/etc/name"].template], ["a: 2\n", "{{ host.name }}"]);

    await repository.push({ "desired/files/name.j2": "\n{{ values.nope }}" });
    await syncExpecting(/desired\/files\/name.j2:2:1: .*values.nope is unknown/);
    await repository.push({ "desired/files/name.j2": null });
    await syncExpecting(/the commit has no file desired\/files\/name.j2/);

    await pushAndExpectApplied({ "desired/files": null, "desired/sourced.yaml": null });
    await oakum.ok(["delete", "hostprofile", "sourced", "--yes"]);
  });

  test("a force-push is held back until a commit follows it, or it is accepted", async () => {
    await pushAndExpectApplied();
    for (const accept of [false, true]) {
      const base = await repository.tip();
      await pushAndExpectApplied({ "desired/late.yaml": profile({}, `late-${accept}`) });
      const resources = await storedResources();
      await eventually(() => repository.git("push", "--quiet", "--force", repository.bare, `${base}:main`));
      for (let runs = 0; runs < 2; runs++) {
        await syncExpecting(/^HistoryRewritten: a force-push has dropped the applied commit/);
      }
      assert.match((await currentFile()).errors[0], /force-push/);
      assert.deepEqual(await storedResources(), resources);

      if (accept) await syncExpecting(/^Applied/, { acceptRewrite: true });
      await pushAndExpectApplied({ "desired/late.yaml": null });
    }
  });

  test("a push that races with oakum's is kept, and a refused push or a missing remote is reported", async () => {
    const racedMarker = join(scratch(), "race");
    const pushCompetingCommit = `env -u GIT_QUARANTINE_PATH -u GIT_OBJECT_DIRECTORY -u GIT_ALTERNATE_OBJECT_DIRECTORIES sh -c 'git update-ref refs/heads/main $(git commit-tree -m race -p main main^{tree})'`;
    repository.setHook(
      "pre-receive",
      `[ "$GIT_AUTHOR_NAME" = Ann ] || [ -e ${racedMarker} ] || { touch ${racedMarker}; GIT_AUTHOR_NAME=Racer ${pushCompetingCommit}; }`,
    );
    await pushAndExpectApplied();
    const authors = await repository.authors();
    assert.deepEqual([authors[0], authors.includes("Racer")], ["oakum", true]);

    // The test pushes as Ann, so these hooks affect only the pushes of oakum.
    repository.setHook("pre-receive", `[ "$GIT_AUTHOR_NAME" = Ann ] || { echo "main is protected"; exit 1; }`);
    const commit = await repository.push({ "desired/more.yaml": profile({}, "more") });
    assert.equal((await syncExpecting(/^PushRefused: .*main is protected/)).appliedCommit, commit);

    repository.setHook("pre-receive", `[ "$GIT_AUTHOR_NAME" = Ann ] || ${pushCompetingCommit}`);
    await syncExpecting(/^BranchBusy: main has moved during each of 5 pushes/);
    repository.removeHook("pre-receive");

    const resources = await storedResources();
    renameSync(repository.bare, `${repository.bare}.away`);
    await syncExpecting(/^Unreachable: cannot fetch .*fleet\.git/);
    assert.match(await oakum.stdout(["why", "gitsource", "fleet"]), /Unreachable/);

    renameSync(`${repository.bare}.away`, repository.bare);
    assert.deepEqual(await storedResources(), resources);
    await pushAndExpectApplied();
  });

  test("age can decrypt secrets, concurrent writes are all kept, and a renamed or damaged secret is refused", async () => {
    await run([join(dirname(age.path), "age-keygen"), "-o", keyFile]);
    const recipient = /age1\w+/.exec(readFileSync(keyFile, "utf8"))[0];
    await oakum.ok(["secret", "set", "db/password"], "planted-one\n");
    assert.match(
      (await oakum.run(["secret", "get", "db/password", "-i", keyFile])).stderr,
      /not encrypted to this key/,
    );

    await oakum.ok(["secret", "rekey", "--add", recipient]);
    const text = await repository.show("secrets.yaml");
    const decrypted = await run([age.path, "--decrypt", "--identity", keyFile], {
      input: parse(text).secrets["db/password"],
    });
    assert.equal(decrypted, "oakum-secret db/password\nplanted-one\n");

    // Ann's push of her own entry lands while oakum pushes another.
    await repository.push({});
    assert.equal(
      (await runCli(["secret", "set", "db/ann", "-f", join(repository.cwd, "secrets.yaml")], { input: "planted-ann" }))
        .code,
      0,
    );

    await repository.commit({});
    await repository.git("push", "--quiet", repository.bare, "HEAD:ann");
    repository.setHook("pre-receive", "env -u GIT_QUARANTINE_PATH git update-ref refs/heads/main ann; rm $0");
    await Promise.all(["db/a", "db/b"].map((name) => oakum.ok(["secret", "set", name], `planted-${name}`)));
    await syncExpecting(/^Applied/);
    assert.deepEqual((await oakum.get("secret", "db")).status.keys, ["a", "ann", "b", "password"]);
    assert.equal(await oakum.stdout(["secret", "get", "db/b", "-i", keyFile]), "planted-db/b");

    await oakum.ok(["secret", "delete", "db/b"]);
    assert.equal(await oakum.stdout(["secret", "list"]), "db/a\ndb/ann\ndb/password\n");

    await syncExpecting(/^Applied/);
    const validSecrets = `${await repository.show("secrets.yaml")}\n`;
    const resources = await storedResources();
    const file = parse(validSecrets);
    const bytes = armor.decode(file.secrets["db/a"]);
    for (const [bad, pattern] of [
      [
        validSecrets.replace("db/ann:", "web/ann:"),
        /secrets\.yaml:\d+:3: web\/ann: it was encrypted under another name/,
      ],
      [
        stringify({ ...file, secrets: { ...file.secrets, "db/a": armor.encode(bytes.with(-1, bytes.at(-1) ^ 1)) } }),
        /db\/a: it has been damaged/,
      ],
      [null, /secrets\.yaml:1:1: document: it is gone/],
    ]) {
      await repository.push({ "secrets.yaml": bad });
      await syncExpecting(pattern);
      assert.deepEqual(await storedResources(), resources);
    }
    await pushAndExpectApplied({ "secrets.yaml": validSecrets });
    assert.doesNotMatch(
      (await repository.git(`--git-dir=${repository.bare}`, "log", "--patch", "--", "secrets.yaml", "current.yaml")) +
        oakum.server.output,
      /planted|AGE-SECRET/,
    );
  });

  test("a plan of a branch is printed as a review comment, and pruning spares a cluster unless it allows it", async (t) => {
    const tokens = [];
    const hooks = new Server();
    hooks.addService(LifecycleHookServiceService, {
      beforeClusterDelete({ metadata }, reply) {
        tokens.push(...metadata.get("authorization"));
        reply(null, HookResponse.create());
      },
    });
    const port = await promisify(hooks.bindAsync.bind(hooks))("127.0.0.1:0", ServerCredentials.createInsecure());
    t.after(() => hooks.forceShutdown());
    const hook = resource("Hook", "h", {
      address: `127.0.0.1:${port}`,
      plaintext: true,
      hooks: ["BeforeClusterDelete"],
      token: { name: "db", key: "password" },
    });
    const cluster = (name, allowPrune) => resource("Cluster", name, { class: "web", allowPrune });
    await pushAndExpectApplied({
      "desired/extra.yaml": documents(cluster("guarded", false), cluster("free", true)),
      "desired/hook.yaml": hook,
    });
    assert.deepEqual((await sync()).leftovers.map(({ resource }) => resource.name).sort(), ["late-false", "late-true"]);

    await oakum.applyManifest(profile({}, "late-true"));
    await oakum.applyManifest(gitSourceManifest("  prune: true\n"));
    await syncExpecting(/^Applied/);
    assert.deepEqual(await oakum.names("hostprofiles"), ["late-true", "more", "notes", "web"]);

    const plan = (...args) => oakum.run(["plan", "--source", "fleet", "-o", "markdown", "--exit-code", ...args]);
    assert.deepEqual(await plan(), { code: 0, stdout: "### oakum plan: No changes.\n", stderr: "" });
    const change = {
      "desired/extra.yaml": null,
      "desired/more.yaml": profile(
        { files: { "/srv/```": { content: "x" } }, selector: { matchLabels: { "oakum/cluster": "shop" } } },
        "more",
      ),
    };
    await repository.commit(change);
    await repository.git("push", "--quiet", repository.bare, "HEAD:review");
    const { code, stdout } = await plan("--branch", "review");
    assert.equal(code, 4);
    assert.match(
      stdout,
      /^### oakum plan: 3 changes, 1 disruptive\.\n\n````diff\n~ update +HostProfile more .*\n- delete +Cluster free +pruned.*write +file \/srv\/``` .*\n````\n\nWarnings:.*Cluster guarded .*allowPrune/s,
    );

    await pushAndExpectApplied(change);
    await eventually(async () => assert.deepEqual(await oakum.names("clusters"), ["guarded", "shop"]));
    assert.deepEqual([...new Set(tokens)], ["Bearer planted-one"]);

    await pushAndExpectApplied({ "desired/hook.yaml": null });
    await oakum.ok(["delete", "cluster", "guarded", "--yes", "--wait"]);
  });

  test("a Rollout from git moves a cluster from git, and later runs do not move it back", async () => {
    const files = (cores, ...more) => ({
      "desired/moved.yaml": documents(
        resource("ClusterClass", "k", {
          provisioner: "plain",
          workers: { deployments: { name: "d", machine: { provider: "lab", constraints: { cores } } } },
        }),
        resource("Cluster", "moved", { class: "k", classRevision: 1 }),
        ...more,
      ),
    });
    await pushAndExpectApplied(files(1));
    await pushAndExpectApplied(files(2, resource("Rollout", "up", { selector: {}, class: "k", classRevision: 2 })));
    await oakum.ok(["git", "run", "--until-ready"]);
    await pushAndExpectApplied();
    const { metadata, spec } = await oakum.get("cluster", "moved");
    assert.deepEqual([spec.classRevision, metadata.generation, metadata.source.name], ["2", 2, "fleet"]);
  });

  test("a signed webhook starts a run over HTTPS with a token, and by default a source changes no Provider", async (t) => {
    const { port, certificate } = await serveGitOverHttps(t, repository);
    const sourceOverHttps = (token) =>
      documents(
        resource("Secret", "forge", { data: { token, hook: "shared" } }),
        resource("GitSource", "fleet", {
          url: `https://127.0.0.1:${port}/fleet.git`,
          current: "current.yaml",
          secrets: "secrets.yaml",
          interval: "1h",
          https: { ca: certificate, token: { name: "forge", key: "token" } },
          webhookSecret: { name: "forge", key: "hook" },
        }),
      );
    await oakum.applyManifest(sourceOverHttps("planted-wrong"));
    await syncExpecting(/^Unreachable: .*it wants another token/);
    await oakum.applyManifest(sourceOverHttps("planted-token"));
    await pushAndExpectApplied();

    const { publicAddress } = (await oakum.withApi((system) => system.describeInstallation({}))).replicas.find(
      (each) => each.publicAddress,
    );
    async function postWebhook(path, secret) {
      const headers = { "x-hub-signature-256": `sha256=${createHmac("sha256", secret).update("{}").digest("hex")}` };
      const call = request(`https://${publicAddress}${path}`, {
        method: "POST",
        headers,
        ca: readFileSync(join(oakum.dataDir, "ca.crt")),
      });
      return (await once(call.end("{}"), "response"))[0].resume().statusCode;
    }
    await repository.push({ "desired/lab2.yaml": resource("Provider", "lab2", { type: "simulated" }) });
    assert.deepEqual(
      [
        await postWebhook("/git/default/fleet", "guess"),
        await postWebhook("/git/default/none", "shared"),
        await postWebhook("/git/default/fleet", "shared"),
      ],
      [403, 403, 202],
    );

    await eventually(async () =>
      assert.match((await currentFile()).errors.join(), /creating Provider lab2 needs an admin of the installation/),
    );
    await pushAndExpectApplied({ "desired/lab2.yaml": null });
    assert.doesNotMatch(
      JSON.stringify(await oakum.json(["events"])) + oakum.server.output,
      new RegExp(`planted|${btoa("oakum:planted").slice(0, 16)}`),
    );
  });

  test("polling finds a commit, and destroy removes all that the source declared or nothing", async () => {
    await oakum.applyManifest(gitSourceManifest().replace("1h", "1s"));
    await syncExpecting(/^Applied/);
    const commit = await repository.push({
      "desired/kept.yaml": resource("Cluster", "kept", { class: "web", deletionProtection: true }),
    });
    await eventually(async () => assert.equal((await currentFile()).appliedCommit, commit));
    assert.match(
      (await oakum.run(["destroy", "--source", "fleet", "--yes"])).stderr,
      /cannot delete Cluster kept: it has deletionProtection/,
    );
    assert.deepEqual(await oakum.names("clusters"), ["kept", "moved", "shop"]);

    await repository.push({ "desired/kept.yaml": resource("Cluster", "kept", { class: "web" }) });
    await syncExpecting(/^Applied/);
    await oakum.ok(["destroy", "--source", "fleet", "--yes"]);
    assert.deepEqual(await storedResources(), ["hostProfile late-true 1", "secret forge 2", "secret git-fleet-age 1"]);

    await oakum.ok(["destroy", "-f", "-", "--yes"], documents(profile({}, "late-true"), profile({}, "never")));
    assert.deepEqual(
      [await oakum.names("hostprofiles"), await oakum.names("gitsources"), await oakum.names("machines")],
      [[], [], []],
    );
  });

  test("a URL, path or branch that git could misread is refused, and the error shows no password", async () => {
    const specs = [
      ...[
        "ext::sh -c id",
        "-oProxyCommand=x:y",
        "host:-x",
        "http://example.com/x",
        "relative/path",
        "https://ann:planted@example.com/x",
        "ssh://-oX/y",
      ].map((url) => ({ url })),
      ...[
        { desired: "../x" },
        { current: ".git/config" },
        { current: "desired" },
        { branch: "--upload-pack=x" },
        { branch: "a..b" },
      ].map((more) => ({ url: "/x", ...more })),
    ];
    const { stderr } = await oakum.run(
      ["validate", "-f", "-"],
      documents(...specs.map((spec, index) => resource("GitSource", `s${index}`, spec))),
    );
    assert.deepEqual(
      stderr
        .trim()
        .split("\n")
        .map((line) => /spec\.(\w+)/.exec(line)[1]),
      specs.map((spec) => Object.keys(spec).at(-1)),
    );
    assert.doesNotMatch(stderr, /planted/);
  });
});
