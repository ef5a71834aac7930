import { readFileSync } from "node:fs";
import { startCollector } from "../support/collector.js";
import { hostScratch } from "../support/hosts.js";
import { Oakum } from "../support/oakum.js";
import { installForRealHosts } from "../support/tools.js";
import { freePorts, HOSTS, publishedAddress, readServices } from "./compose-file.js";
import { startGuardedPostgres } from "./guarded-postgres.js";
import { LabContainers } from "./lab-containers.js";
import { LocalContainers } from "./local-containers.js";
import { DEFAULT_PATIENCE_MS, type Stack } from "./stack.js";

/** The stack with no engine: the Compose file's own commands, environment and health checks, in its own order. */
export class ProcessStack implements Stack {
  patienceMs = DEFAULT_PATIENCE_MS;
  oakum;
  hostObstacle;
  #services;
  #local;
  #lab;
  #postgres;
  #receiver;

  static async create() {
    const folder = hostScratch();
    return new ProcessStack(folder, readServices(await freePorts()), await installForRealHosts(folder));
  }

  constructor(folder, services, hostObstacle) {
    this.#services = services;
    this.#local = new LocalContainers(folder, services);
    this.#lab = hostObstacle ? undefined : new LabContainers(services, this.#local.volume);
    this.oakum = new Oakum(this.#local.volume("client"));
    this.hostObstacle = hostObstacle;
  }

  /** Starts a stand-in for each service whose image is not oakum's. The stand-ins run until the stack is removed. */
  #standIns = {
    postgres: async () => {
      const file = this.#local.pathIn("postgres", this.#services.postgres.environment.POSTGRES_PASSWORD_FILE);
      this.#postgres ??= await startGuardedPostgres(readFileSync(file, "utf8").trim());
      this.#local.standIns["postgres:5432"] = `127.0.0.1:${this.#postgres.port}`;
    },
    collector: async () => {
      const [host, port, inside] = this.#services.collector.ports[0].split(":");
      this.#receiver ??= await startCollector(Number(port));
      this.#local.standIns[`collector:${inside}`] = `${host}:${port}`;
      this.#local.extraEnv = this.#receiver.settings;
    },
    jaeger: async () => {},
  };

  #runnerOf(name) {
    if (this.#standIns[name]) throw new Error(`${name} has only a stand-in here, which cannot be stopped`);
    return HOSTS.includes(name) ? this.#lab : this.#local;
  }

  async up() {
    const starts = {};
    const startAfterDependencies = async (name) => {
      await Promise.all(Object.keys(this.#services[name].depends_on ?? {}).map(start));
      await this.start(name);
    };
    function start(name) {
      starts[name] ??= startAfterDependencies(name);
      return starts[name];
    }
    // Every start settles before a failure is thrown, so that nothing starts after the clean-up.
    const results = await Promise.allSettled([this.#lab?.boot(), ...Object.keys(this.#services).map(start)]);
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  async down() {
    await this.#lab?.down();
    await this.#local.down();
  }

  async remove() {
    try {
      await Promise.all([this.#local.down(), this.#lab?.remove()]);
    } finally {
      this.#receiver?.close();
      await this.#postgres?.stop();
    }
  }

  start = async (name) => (this.#standIns[name] ? this.#standIns[name]() : this.#runnerOf(name)?.start(name));
  stop = (name) => this.#runnerOf(name).stop(name);

  async kill(name) {
    await this.#runnerOf(name).stop(name, "SIGKILL");
  }

  async restart(name) {
    await this.stop(name);
    await this.start(name);
  }

  addressOf = (service) => publishedAddress(this.#services[service]);
  inHost = (host, argv) => this.#lab.run(host, argv);
  tracing = () => ({
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://${this.addressOf("collector")}`,
    ...this.#receiver.settings,
  });
  spans = async () => [...this.#receiver.spans];
}
