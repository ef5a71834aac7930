import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { tryRun } from "../../libs/base/programs.js";
import { Oakum } from "../support/oakum.js";
import { COMPOSE_FILE, publishedAddress, readServices } from "./compose-file.js";
import { spansInJaeger } from "./jaeger.js";
import { DEFAULT_PATIENCE_MS, type Stack } from "./stack.js";

const UNTIL_HEALTHY = ["--detach", "--wait", "--wait-timeout", "1500"];

/**
 * The stack on a container engine. `compose` is the command, and `ports` holds the file's port variables. A slow engine
 * needs more `patienceMs`, and `overrides`, which are Compose files with longer time limits.
 */
export class EngineStack implements Stack {
  oakum = new Oakum();
  hostObstacle = undefined;
  patienceMs;
  #command;
  #ports;
  #services;

  constructor({ compose, project, ports, overrides = [], patienceMs = DEFAULT_PATIENCE_MS }) {
    const files = [COMPOSE_FILE, ...overrides].flatMap((file) => ["--file", file]);
    this.#command = [...compose, ...files, "--project-name", project];
    this.patienceMs = patienceMs;
    this.#ports = ports;
    this.#services = readServices(ports);
  }

  #try(...args) {
    return tryRun([...this.#command, ...args], { env: this.#ports, timeoutMs: 1_800_000 });
  }

  async #compose(...args) {
    const { code, stdout, stderr } = await this.#try(...args);
    assert.equal(code, 0, `compose ${args.join(" ")}\n${stdout}${stderr}`);
    return stdout;
  }

  async up() {
    // This also builds any images that the project lacks.
    await this.#compose("up", ...UNTIL_HEALTHY);
    mkdirSync(this.oakum.dataDir, { recursive: true });
    await this.#compose("cp", "topology:/var/lib/oakum/client/.", this.oakum.dataDir);
  }

  async down() {
    await this.#compose("down");
  }

  async remove() {
    await this.#compose("down", "--volumes", "--remove-orphans", "--rmi", "local", "--timeout", "10");
  }

  async start(name) {
    await this.#compose("up", ...UNTIL_HEALTHY, "--no-deps", "--no-recreate", name);
  }

  async stop(name) {
    await this.#compose("stop", name);
    // Compose prints one object, which versions before 2.21 wrap in a list.
    return [JSON.parse(await this.#compose("ps", "--all", "--format", "json", name))].flat()[0].ExitCode;
  }

  async kill(name) {
    await this.#compose("kill", name);
  }

  async restart(name) {
    await this.stop(name);
    await this.start(name);
  }

  addressOf = (service) => publishedAddress(this.#services[service]);
  inHost = (host, argv) => this.#try("exec", "-T", host, ...argv);
  tracing = () => ({ OTEL_EXPORTER_OTLP_ENDPOINT: `http://${this.addressOf("collector")}` });
  spans = () => spansInJaeger(this.addressOf("jaeger"));
  logs = async () => (await this.#try("logs", "--no-color", "--tail", "40")).stdout;
}
