import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { getOne, kindArgument, listAll } from "../../cli/client/resources.js";
import { readConfig } from "../../cli/sdk/config.js";
import { SystemServiceService } from "../../libs/api/index.js";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { Connection } from "../../libs/rpc/client.js";
import { eventually, scratch } from "./basics.js";

export const CLI = packageFile("dist/cli/main.js");

export const runCli = (args, options = {}) =>
  tryRun([process.execPath, CLI, ...args], { timeoutMs: 1_860_000, ...options });

const children = new Set();
process.on("exit", () => [...children].map((child) => child.kill("SIGKILL")));

/** Starts `oakum up` or `oakum serve`, and resolves once it says that it is ready. */
export async function startServer(args, env = {}) {
  // Each change waits for its trial on every real host, so trials are short unless a test asks for more.
  const defaults = { OAKUM_LOG_LEVEL: "debug", OAKUM_MIN_READY: "1s" };
  const child = spawn(process.execPath, [CLI, ...args], { env: { ...process.env, ...defaults, ...env } });
  children.add(child);
  const exited = once(child, "exit").finally(() => children.delete(child));
  const server = {
    pid: child.pid,
    address: "",
    output: "",
    isRunning: () => children.has(child),
    /** Hands the output to `listener` from here on, in place of keeping it. */
    follow(listener) {
      listener(server.output);
      for (const stream of [child.stdout, child.stderr]) stream.removeAllListeners("data").on("data", listener);
    },
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      return (await exited)[0];
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.output += text));
  await eventually(() => {
    server.address = /^oakum is ready on (\S+)\n/m.exec(server.output)?.[1];
    assert.ok(server.address || child.exitCode !== null, server.output);
  }, 300_000);
  assert.ok(server.address, server.output);
  return server;
}

/** A user of one installation. */
export class Oakum {
  constructor(dataDir = join(scratch(), "data")) {
    this.dataDir = dataDir;
    this.config = join(dataDir, "client.yaml");
  }

  async up(args = [], env = {}) {
    this.server = await startServer(["up", "--data-dir", this.dataDir, "--listen", "127.0.0.1:0", ...args], env);
    return this;
  }

  /** A client trusts only oakum's CA, and reading a machine's extra ones takes a fifth of its start. */
  run(args, input, env = {}) {
    return runCli(args, { input, env: { OAKUM_CONFIG: this.config, NODE_EXTRA_CA_CERTS: "", ...env } });
  }

  async ok(args, input) {
    const result = await this.run(args, input);
    assert.equal(result.code, 0, `oakum ${args.join(" ")}\n${result.stdout}${result.stderr}`);
    return result;
  }

  /** What the command prints with `-o json`. Tests poll with `get`, so that is answered here, without starting a Node. */
  async json(args, input) {
    const {
      positionals: [command, word, name],
      values: { p: project = "default", l: selector, ...others },
    } = parseArgs({
      args,
      strict: false,
      options: { p: { type: "string" }, l: { type: "string" } },
    });
    if (command === "get" && Object.keys(others).length === 0) {
      const kind = kindArgument(word);
      const printed = (resource) => JSON.parse(JSON.stringify(printResource({ kind, resource })));
      return this.withApi(async (api) =>
        name
          ? printed(await getOne(api, kind, project, name))
          : { items: (await listAll(api, kind, project, selector)).map(printed) },
      );
    }
    return JSON.parse((await this.ok([...args, "-o", "json"], input)).stdout);
  }

  converge = (manifest, timeout = "5m") => this.ok(["apply", "-f", "-", "--wait", "--timeout", timeout], manifest);
  plan = async (manifest) => (await this.json(["plan", "-f", "-"], manifest)).changes;
  list = async (kind, ...args) => (await this.json(["get", kind, ...args])).items;
  names = async (kind, ...args) => (await this.list(kind, ...args)).map(({ metadata }) => metadata.name);
  zones = async () =>
    (await this.list("machines"))
      .map(({ status }) => status.zone)
      .sort()
      .join("");
  deleteCluster = (name) => this.ok(["delete", "cluster", name, "--yes", "--wait"]);

  /** Runs `work` with a typed client that has the admin's certificate. */
  async withApi(work) {
    const { address, credentials } = await readConfig(this.config);
    const connection = new Connection(address, credentials);
    return work(connection.stub(SystemServiceService), connection).finally(() => connection.close());
  }

  /** The store's revision, which every write of any resource raises. */
  revision() {
    const request = { project: "", labelSelector: "", pageSize: 0, pageToken: "" };
    return this.withApi(async (api) => Number((await api.listProjects(request)).resumeToken.split(".")[1]));
  }
}

export const readyOf = (resource) => resource.status.conditions.find(({ type }) => type === "Ready");
