import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { listAll } from "../../cli/client/resources.js";
import { readConfig } from "../../cli/sdk/config.js";
import { SystemServiceService } from "../../libs/api/index.js";
import { Connection } from "../../libs/rpc/client.js";
import { runCli, runInWorker, startServer } from "./commands.js";
import { eventually } from "./eventually.js";
import { seedDataFolder } from "./postgres-template.js";
import { scratch } from "./scratch.js";

/** These start a database or a server, or hand their standard streams to another program. */
const COMMANDS_THAT_NEED_A_PROCESS = ["up", "serve", "init", "restore", "demo", "dashboard", "local"];
const QUIET_MS = 2_000;

/** A user of one installation, who can start its server and run commands against it. */
export class Oakum {
  constructor(dataDir = join(scratch(), "data")) {
    this.dataDir = dataDir;
    this.config = join(dataDir, "client.yaml");
  }

  /** Runs `oakum up`. To save time, a new data folder gets a ready-made empty database first. */
  async up(args = [], env = {}) {
    const isEmbedded = !args.includes("--database-url") && !env.OAKUM_DATABASE_URL;
    if (isEmbedded) await seedDataFolder(this.dataDir);
    return this.upUnprepared(args, env);
  }

  /** Runs `oakum up` on the data folder as it is, for tests of a first start. */
  async upUnprepared(args = [], env = {}) {
    this.server = await startServer(["up", "--data-dir", this.dataDir, "--listen", "127.0.0.1:0", ...args], env);
    return this;
  }

  /** Resolves to `{ code, stdout, stderr }`. A command with an `env` of its own gets a process of its own. */
  run(args, input, env = undefined) {
    // A client trusts only oakum's CA, and reading the machine's extra ones takes a fifth of its start.
    const options = { input, env: { OAKUM_CONFIG: this.config, NODE_EXTRA_CA_CERTS: "", ...env } };
    const needsProcess = env !== undefined || COMMANDS_THAT_NEED_A_PROCESS.includes(args[0]);
    return needsProcess ? runCli(args, options) : runInWorker(args, options);
  }

  /** Runs a command that must succeed. */
  async ok(args, input) {
    const result = await this.run(args, input);
    assert.equal(result.code, 0, `oakum ${args.join(" ")}\n${result.stdout}${result.stderr}`);
    return result;
  }

  /** Runs a command that must fail with this exit code, and with an error that matches. */
  async fails(args, { code = 1, error, input }) {
    const result = await this.run(args, input);
    assert.equal(result.code, code, `oakum ${args.join(" ")}\n${result.stdout}${result.stderr}`);
    assert.match(result.stderr, error);
    return result;
  }

  /** Runs a command that must succeed, and resolves to its standard output. */
  async stdout(args, input) {
    return (await this.ok(args, input)).stdout;
  }

  /** Runs a command with `-o json`, and resolves to what it printed. */
  async json(args, input) {
    return JSON.parse(await this.stdout([...args, "-o", "json"], input));
  }

  /** Stores a manifest, without waiting for it to take effect. */
  applyManifest(manifest) {
    return this.ok(["apply", "-f", "-"], manifest);
  }

  /** Stores a manifest, and waits until it has taken effect. */
  converge(manifest, timeout = "5m") {
    return this.ok(["apply", "-f", "-", "--wait", "--timeout", timeout], manifest);
  }

  /** Resolves to the changes that applying the manifest would make. */
  async plan(manifest) {
    return (await this.json(["plan", "-f", "-"], manifest)).changes;
  }

  get(kind, name, ...args) {
    return this.json(["get", kind, name, ...args]);
  }

  async list(kind, ...args) {
    return (await this.json(["get", kind, ...args])).items;
  }

  async names(kind, ...args) {
    return (await this.list(kind, ...args)).map(({ metadata }) => metadata.name);
  }

  /** Resolves to the events of the project, or to those of one kind and name. */
  async events(...subject) {
    return (await this.json(["events", ...subject])).items;
  }

  /** Waits until what a command prints matches. */
  waitForOutput(args, pattern, timeoutMs = undefined) {
    return eventually(async () => assert.match(await this.stdout(args), pattern), timeoutMs);
  }

  /** Creates an identity with these flags of `oakum identity create`, and resolves to a user who has it. */
  async createUser(name, ...flags) {
    const user = new Oakum(join(scratch(), name));
    await this.ok(["identity", "create", name, "--dir", user.dataDir, ...flags]);
    return user;
  }

  /** Resolves to the zones of all machines as one sorted string, such as "aabc". */
  async zones() {
    const zones = (await this.list("machines")).map(({ status }) => status.zone);
    return zones.sort().join("");
  }

  deleteCluster(name) {
    return this.ok(["delete", "cluster", name, "--yes", "--wait"]);
  }

  /** Runs `work` with a typed client that has this user's certificate. */
  async withApi(work) {
    const { address, credentials } = await readConfig(this.config);
    const connection = new Connection(address, credentials);
    return work(connection.stub(SystemServiceService), connection).finally(() => connection.close());
  }

  /** Lists the default project's resources through the API, so that a test sees stored values and not printed ones. */
  listStored(kind) {
    return this.withApi((api) => listAll(api, kind, "default"));
  }

  async getStored(kind, name) {
    return (await this.listStored(kind)).find(({ metadata }) => metadata.name === name);
  }

  /** Resolves to the store's revision, which every write of any resource raises. */
  async revision() {
    const request = { project: "", labelSelector: "", pageSize: 0, pageToken: "" };
    const { resumeToken } = await this.withApi((api) => api.listProjects(request));
    return Number(resumeToken.split(".")[1]);
  }

  /**
   * Resolves to the revision once it has stopped rising. A test that expects no write starts from this one, because a
   * status that sums up others, such as a profile's count of hosts, is stored a moment after they are Ready.
   */
  settledRevision() {
    return eventually(async () => {
      const revision = await this.revision();
      await sleep(QUIET_MS);
      assert.equal(await this.revision(), revision, "the store is still being written to");
      return revision;
    });
  }
}

/** Returns the Ready condition of a resource. */
export const readyOf = (resource) => resource.status.conditions.find(({ type }) => type === "Ready");

/** Returns the Ready condition of a resource as `REASON: message`, or "" if it has none yet. */
export function readyStateOf(resource) {
  const ready = resource.status?.conditions?.find(({ type }) => type === "Ready");
  return ready ? `${ready.reason}: ${ready.message}` : "";
}
