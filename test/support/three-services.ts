import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import postgres from "postgres";
import { readConfig } from "../../cli/sdk/config.js";
import { startEmbeddedPostgres } from "../../cli/server/postgres/server.js";
import { SystemServiceService } from "../../libs/api/index.js";
import { Connection } from "../../libs/rpc/client.js";
import { startServer } from "./commands.js";
import { resourcesOf } from "./manifests.js";
import { Oakum } from "./oakum.js";
import { freePort } from "./ports.js";
import { seedPostgresFolder } from "./postgres-template.js";
import { scratch } from "./scratch.js";

export const SERVICES = ["topology", "provisioner", "node-agent"];

/** An installation in which each service is a process of its own, on an embedded Postgres that restarts if it dies. */
export class ThreeServices extends Oakum {
  servers = {};
  addresses = {};
  #connections = [];

  constructor(postgresDir = join(scratch(), "postgres")) {
    super();
    this.postgresDir = postgresDir;
  }

  /** Initialises the installation and starts the services. With a `databaseUrl`, it starts no Postgres of its own. */
  async start(services = SERVICES, databaseUrl = undefined) {
    this.env = {
      ...(databaseUrl ? { OAKUM_DATABASE_URL: databaseUrl } : await this.#startPostgres()),
      OAKUM_DATA_DIR: this.dataDir,
      OAKUM_LOG_LEVEL: "warn",
      NODE_EXTRA_CA_CERTS: "",
    };
    for (const name of [...SERVICES, "public"]) this.addresses[name] = `127.0.0.1:${await freePort()}`;
    const { code, stderr } = await this.run(["init", "--address", this.addresses.topology], undefined, this.env);
    assert.equal(code, 0, stderr);
    await Promise.all(services.map((service) => this.serve(service)));
    this.credentials = (await readConfig(this.config)).credentials;
    this.api = this.connect();
    return this;
  }

  async #startPostgres() {
    await seedPostgresFolder(this.postgresDir);
    this.postgres = await startEmbeddedPostgres(this.postgresDir, () => {});
    this.sql = postgres({ ...this.postgres.database, onnotice: false, backoff: 0.2 });
    const { path, user, database } = this.postgres.database;
    return { OAKUM_DATABASE_URL: `postgres:///${database}`, PGHOST: dirname(path), PGUSER: user };
  }

  async serve(service) {
    const listen = ["--listen", this.addresses[service], "--listen-public", this.addresses.public];
    this.servers[service] = await startServer(["serve", service, ...listen], this.env);
  }

  /** Returns a client of the system API, on a connection of its own. */
  connect(service = "topology") {
    const connection = new Connection(this.addresses[service], this.credentials);
    this.#connections.push(connection);
    return connection.stub(SystemServiceService);
  }

  /** Stores a manifest through the API, without running a command. */
  apply = async (text) => this.api.apply({ resources: await resourcesOf(text), matchGenerations: false });

  get postgresPid() {
    return Number.parseInt(readFileSync(join(this.postgresDir, "data/postmaster.pid"), "utf8"), 10);
  }

  async stop() {
    for (const connection of this.#connections) connection.close();
    await Promise.all([...Object.values(this.servers).map((server) => server.stop()), this.sql?.end({ timeout: 1 })]);
    await this.postgres?.stop();
  }
}
