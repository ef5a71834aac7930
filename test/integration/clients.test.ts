// The API as programs outside oakum see it: the TypeScript client, the grpcurl recipes, and the checks that guard both.
import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { readConfig } from "../../cli/sdk/config.js";
import { connect, isReady, OakumError, parseManifest } from "../../cli/sdk/index.js";
import { packageFile } from "../../libs/base/package-files.js";
import { run, searchPath, tryRun } from "../../libs/base/programs.js";
import { edited, scratch, unless } from "../support/basics.js";
import { Oakum } from "../support/oakum.js";
import { freePort } from "../support/ports.js";
import { condaTool } from "../support/tools.js";

const grpcurl = await condaTool("grpcurl");
const jq = await condaTool("jq");
const oakum = new Oakum();
// It is restarted on the same address.
const listen = ["--listen", `127.0.0.1:${await freePort()}`, "--listen-public", "127.0.0.1:0"];
before(() => oakum.up(listen));
after(() => oakum.server.stop());

const patience = () => AbortSignal.timeout(120_000);
const names = (resources) => resources.map(({ metadata }) => metadata.name);

describe("the TypeScript client", () => {
  let client;
  before(async () => (client = await connect({ config: oakum.config })));
  after(() => client.close());

  const store = (name, set) =>
    client.system.apply({
      resources: [
        { kind: { $case: "secret", value: { metadata: { name, labels: { set } }, spec: { data: { key: "text" } } } } },
      ],
    });
  const reader = (stream) => {
    const iterator = stream[Symbol.asyncIterator]();
    return async () => (await iterator.next()).value;
  };

  test("connects with credentials alone, and at once refuses a server that it cannot verify", async () => {
    const { address, credentials } = await readConfig(oakum.config);
    const direct = await connect({ address, credentials, config: join(scratch(), "absent.yaml") });
    assert.deepEqual((await direct.nodeAgent.listHosts({ labelSelector: "no=such" })).items, []);
    direct.close();
    await assert.rejects(connect({ address, credentials: { ...credentials, ca: credentials.certificate } }), {
      name: "OakumError",
      code: "UNAVAILABLE",
      reason: "",
    });
  });

  test("gives errors their code, reason and violations, also those of a batch's items", async () => {
    await assert.rejects(client.topology.getCluster(), {
      code: "INVALID_ARGUMENT",
      reason: "INVALID_REQUEST",
      violations: [{ field: "name", description: "is required" }],
    });
    await assert.rejects(reader(client.topology.watchClusters({ project: "absent" })), { code: "NOT_FOUND" });
    const { results } = await client.provisioner.getMachines({ machines: ["absent"] });
    const { code, reason } = OakumError.fromStatus(results[0].error);
    assert.deepEqual([code, reason], ["NOT_FOUND", "NOT_FOUND"]);
  });

  test("reads manifests, and places their problems", async () => {
    const text = "apiVersion: oakum/v1\nkind: Cluster\nmetadata: {name: shop}\nspec: {class: elsewhere}\n";
    const { resources } = await parseManifest(text);
    assert.equal(resources[0].kind.value.spec.class, "elsewhere");
    assert.equal(isReady(resources[0].kind.value), false);
    await assert.rejects(parseManifest(edited(text, "class", "clas"), { file: "shop.yaml" }), {
      reason: "INVALID_MANIFEST",
      message: /^shop\.yaml:4:8: spec\.clas: .*"class"/m,
    });
    await assert.rejects(parseManifest("# nothing\n"), { reason: "INVALID_MANIFEST" });
  });

  test("a watch throws when its signal aborts, and ends when the client is closed", async () => {
    const own = await connect({ config: oakum.config });
    const stop = new AbortController();
    const aborted = reader(own.system.watchProjects({}, { signal: stop.signal }));
    const closed = reader(own.provisioner.watchApiAddresses());
    await Promise.all([aborted(), closed()]);
    stop.abort(new Error("enough"));
    await assert.rejects(aborted, /enough/);
    const last = closed();
    own.close();
    assert.equal(await last, undefined);
  });

  test("an expired token gives one whole snapshot, however large", async () => {
    const profiles = ["a", "b", "c", "d"].map((name) => ({
      kind: {
        $case: "hostProfile",
        value: {
          metadata: { name, labels: { set: "large" } },
          spec: { files: { "/srv/large": { content: "x".repeat(900_000) } } },
        },
      },
    }));
    await client.system.apply({ resources: profiles });
    const request = { labelSelector: "set=large", resumeToken: "00000000.1" };
    const { snapshot, changed } = await reader(client.nodeAgent.watchHostProfiles(request, { signal: patience() }))();
    assert.deepEqual([snapshot, names(changed).sort()], [true, ["a", "b", "c", "d"]]);
  });

  test("watches outlast a restart of the server, and neither miss nor repeat anything", async () => {
    await store("before", "restart");
    const watch = { labelSelector: "set=restart" };
    const retries = [];
    const options = { signal: patience(), onRetry: (error) => retries.push(error) };
    const typed = reader(client.system.watchSecrets(watch, options));
    const untyped = reader(client.system.watchResources({ kinds: ["Secret"], watch }, options));
    const [first] = await Promise.all([typed(), untyped()]);
    assert.deepEqual([first.snapshot, names(first.changed)], [true, ["before"]]);

    const pending = Promise.all([typed(), untyped()]);
    await oakum.server.stop();
    await oakum.up(listen);
    const secret = { apiVersion: "oakum/v1", kind: "Secret", spec: { data: { key: "text" } } };
    const metadata = { name: "after", labels: { set: "restart" } };
    await oakum.ok(["apply", "-f", "-"], JSON.stringify({ ...secret, metadata }));
    const [one, other] = await pending;
    assert.deepEqual([one.snapshot, names(one.changed)], [false, ["after"]]);
    assert.deepEqual([other.snapshot, names(other.changed.map(({ kind }) => kind.value))], [false, ["after"]]);
    assert.ok(retries.some(({ code }) => code === "UNAVAILABLE"));
  });
});

describe("docs/how-to/call-the-api-with-grpcurl.md", unless(grpcurl.obstacle ?? jq.obstacle), () => {
  const page = readFileSync(packageFile("docs/how-to/call-the-api-with-grpcurl.md"), "utf8");
  const blocks = (text, language) =>
    [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, body]) => body);
  const unindented = (text) => text.replace(/^[ \t]+/gm, "");
  /** `…` is any lines when it has a line to itself, and any text in a line otherwise. */
  const patternOf = (shown) => {
    const literal = unindented(shown).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(`^${literal.replace(/^…\n/gm, "(?:.*\n)*").replaceAll("…", ".*")}$`);
  };
  /** A command starts with `$`, and goes on in the indented lines right after it. */
  const COMMAND = /^\$ (.*\n(?: .*\n)*)/gm;

  for (const section of page.split(/^## /m).slice(1)) {
    test(section.split("\n")[0], async () => {
      const transcript = blocks(section, "console").join("");
      const commands = [...transcript.matchAll(COMMAND)].map(([, command]) => command);
      assert.notEqual(commands.length, 0);
      const { stdout } = await tryRun(["bash", "-c", ["exec 2>&1\n", ...blocks(page, "sh"), ...commands].join("")], {
        cwd: oakum.dataDir,
        env: { PATH: [dirname(grpcurl.path), dirname(jq.path), searchPath()].join(":") },
        timeoutMs: 120_000,
      });
      assert.match(unindented(stdout), patternOf(transcript.replace(COMMAND, "")));
    });
  }
});

describe("the checks in npm run lint", () => {
  const copyOf = (...paths) => {
    const folder = scratch();
    for (const path of paths) cpSync(packageFile(path), join(folder, path), { recursive: true });
    return folder;
  };

  test("a new field passes, and a renamed one fails", async () => {
    const cwd = copyOf("package.json", "buf.yaml", "proto", "dist/proto-imports", "scripts");
    const file = "proto/oakum/common/v1/requests.proto";
    const checkWith = (field) => {
      writeFileSync(join(cwd, file), edited(readFileSync(packageFile(file), "utf8"), "string name = 2;", field));
      const env = { PATH: `${packageFile("node_modules/.bin")}:${searchPath()}` };
      return tryRun(["npm", "run", "--silent", "api:breaking"], { cwd, env });
    };
    assert.deepEqual(await checkWith("string name = 2; string more = 999;"), { code: 0, stdout: "", stderr: "" });
    const { code, stdout } = await checkWith("string title = 2;");
    assert.notEqual(code, 0);
    assert.match(stdout, /"GetRequest" changed name from "name" to "title"/);
  });

  test("an edited or left-over reference page fails until it is generated again, and every link leads somewhere", async () => {
    const cwd = copyOf("dist/descriptors.binpb", "proto");
    const folder = join(cwd, "docs/reference/api");
    const script = [process.execPath, packageFile("scripts/reference.mjs")];
    await run(script, { cwd });
    for (const name of ["oakum.system.v1.md", "oakum.gone.v1.md"]) writeFileSync(join(folder, name), "# Old\n");
    const { code, stderr } = await tryRun([...script, "--check"], { cwd });
    assert.deepEqual([code, stderr.match(/oakum\.\w+/g)], [1, ["oakum.system", "oakum.gone"]]);
    await run(script, { cwd });
    await run([...script, "--check"], { cwd });

    const pages = new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")]));
    const anchorsOf = (text) => text.match(/(?<=^#+ ).*/gm).map((title) => title.replaceAll(".", "").toLowerCase());
    const anchors = new Map([...pages].map(([name, text]) => [name, anchorsOf(text)]));
    for (const [name, text] of pages) {
      for (const [link, target, anchor] of text.matchAll(/\]\(([^)#]*)#?([^)]*)\)/g)) {
        const found = anchors.get(target || name)?.filter((other) => other === anchor).length === 1;
        assert.ok(anchor ? found : existsSync(join(folder, target)), `${name}: ${link}`);
      }
    }
  });
});
