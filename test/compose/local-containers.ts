import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { packageFile } from "../../libs/base/package-files.js";
import { searchPath, tryRun } from "../../libs/base/programs.js";
import { CLI } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { mountsOf } from "./compose-file.js";

const children = new Set();
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
});

/** Runs the services of the image `oakum` as plain processes, with folders for their volumes. */
export class LocalContainers {
  #folder;
  #services;
  #running = new Map();
  /** Maps a `NAME:PORT` on the Compose network to the address of its stand-in. */
  standIns = {};
  extraEnv = {};

  constructor(folder, services) {
    this.#folder = folder;
    this.#services = services;
    mkdirSync(join(folder, "bin"));
    symlinkSync(CLI, join(folder, "bin/oakum"));
  }

  volume = (name) => join(this.#folder, "volumes", name);

  /**
   * Returns where a path in a service's container lies on this machine. Only a service that mounts a volume sees it.
   */
  pathIn(name, path) {
    const mount = mountsOf(this.#services[name]).find(({ target }) => `${path}/`.startsWith(`${target}/`));
    if (mount) return this.volume(mount.volume) + path.slice(mount.target.length);
    if (path.startsWith("/opt/oakum/")) return packageFile(path.slice("/opt/oakum/".length));
    return join(this.#folder, "layers", name, path);
  }

  /** Translates a path or an address in a service's command or environment into its equivalent on this machine. */
  #localise(name, text) {
    if (text.startsWith("/")) return this.pathIn(name, text);
    return text.replace(/[\w.-]+:\d+/, (address) => {
      const [host, port] = address.split(":");
      if (this.standIns[address]) return this.standIns[address];
      return host === "0.0.0.0" || this.#services[host] ? `127.0.0.1:${port}` : address;
    });
  }

  #commandOf(name, words) {
    const argv = words.map((word, index) =>
      words[index - 1] === "--advertise" && word === name ? "127.0.0.1" : this.#localise(name, word),
    );
    const declared = Object.entries(this.#services[name].environment ?? {});
    const env = {
      PATH: [join(this.#folder, "bin"), dirname(process.execPath), searchPath()].join(":"),
      ...Object.fromEntries(declared.map(([key, value]) => [key, this.#localise(name, value)])),
      ...this.extraEnv,
    };
    return { argv, env };
  }

  /** Starts a service. Resolves once its health check passes or, if it has none, once it has exited successfully. */
  async start(name) {
    if (this.#running.has(name)) return;
    const service = this.#services[name];
    for (const { volume } of mountsOf(service)) mkdirSync(this.volume(volume), { recursive: true, mode: 0o700 });

    const { argv, env } = this.#commandOf(name, service.command);
    const child = spawn(argv[0], argv.slice(1), { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));

    children.add(child);
    const exited = once(child, "exit").finally(() => {
      children.delete(child);
      this.#running.delete(name);
    });
    this.#running.set(name, { child, exited });
    if (!service.healthcheck) return assert.equal((await exited)[0], 0, `${name}: ${output}`);

    // Each check starts a Node, so the checks begin only once the service says that it is ready.
    await eventually(() => assert.ok(/^oakum is ready/m.test(output) || !children.has(child), output), 300_000);
    assert.ok(children.has(child), `${name}: ${output}`);
    const check = this.#commandOf(name, service.healthcheck.test.slice(1));
    await eventually(async () => {
      const { code, stderr } = await tryRun(check.argv, { env: check.env });
      assert.equal(code, 0, `${name}: ${stderr}`);
    }, 120_000);
  }

  async stop(name, signal = "SIGTERM") {
    const { child, exited } = this.#running.get(name) ?? {};
    child?.kill(signal);
    return (await exited)?.[0];
  }

  async down() {
    await Promise.all([...this.#running.keys()].map((name) => this.stop(name)));
    rmSync(join(this.#folder, "layers"), { recursive: true, force: true });
  }
}
