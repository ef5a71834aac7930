// Postgres as users run it: on a TCP port, with TLS, with a standby, or behind PgBouncer or a proxy.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chownSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import postgres from "postgres";
import { findPostgres } from "../../cli/server/postgres/programs.js";
import { run, searchPath } from "../../libs/base/programs.js";
import { eventually } from "./eventually.js";
import { freePort } from "./ports.js";
import { scratch } from "./scratch.js";
import { unpackPackages } from "./tools.js";

const NOBODY = 65_534;
const isRoot = process.getuid() === 0;

/**
 * Wraps a command so that it ends with the test's process. Postgres and PgBouncer refuse root, so they run as nobody.
 */
function unprivileged(argv) {
  const account = isRoot ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];
  return ["setpriv", ...account, "--pdeathsig=QUIT", "--", ...argv];
}

function unprivilegedFolder(folder = scratch()) {
  mkdirSync(folder, { recursive: true });
  if (isRoot) chownSync(folder, NOBODY, NOBODY);
  return folder;
}

/** Runs one statement on a connection of its own. */
export async function query(url, statement) {
  const sql = postgres(url, { max: 1, onnotice: false, prepare: false, connect_timeout: 5 });
  return sql.unsafe(statement).finally(() => sql.end({ timeout: 1 }));
}

/** A server on loopback that trusts every role. Its superuser is `oakum`. */
export class TcpPostgres {
  #programs;
  #child;

  static async #allocate(folder, port = undefined) {
    const server = new TcpPostgres();
    server.folder = unprivilegedFolder(folder);
    server.data = join(server.folder, "data");
    server.port = port ?? (await freePort());
    server.#programs = await findPostgres(undefined, console.error);
    return server;
  }

  static async create(folder = undefined) {
    const server = await TcpPostgres.#allocate(folder);
    await server.#run("initdb", "-D", server.data, "-U", "oakum", "-E", "UTF8", "--locale=C", "-A", "trust", "-N");
    return server.start();
  }

  get url() {
    return `postgres://oakum@127.0.0.1:${this.port}/postgres`;
  }

  get pid() {
    return this.#child.pid;
  }

  get isRunning() {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  #run(program, ...args) {
    return run(unprivileged([join(this.#programs.binDir, program), ...args]), { cwd: "/", env: this.#programs.env });
  }

  async start() {
    const settings = ["listen_addresses=127.0.0.1", `port=${this.port}`, "unix_socket_directories=", "jit=off"];
    const server = [join(this.#programs.binDir, "postgres"), "-D", this.data];
    const [program, ...args] = unprivileged([...server, ...settings.flatMap((setting) => ["-c", setting])]);
    const env = { ...process.env, PATH: searchPath(), ...this.#programs.env };
    const launch = () => spawn(program, args, { cwd: "/", env, stdio: "ignore" });
    this.#child = launch();
    await eventually(() => {
      // After a kill it refuses to start until the last of the earlier processes is gone.
      if (!this.isRunning) this.#child = launch();
      return query(this.url, "select 1");
    }, 60_000);
    return this;
  }

  /** SIGINT is a clean stop, and SIGQUIT a crash. */
  async stop(signal = "SIGINT") {
    if (this.#child.kill(signal)) await once(this.#child, "exit");
  }

  /** Restarts the server with a self-signed certificate. This needs openssl. */
  async offerTls() {
    const key = join(this.data, "server.key");
    const certificate = join(this.data, "server.crt");
    const request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=db.test"];
    await run(unprivileged(["openssl", ...request, "-keyout", key, "-out", certificate]), { cwd: "/" });
    await this.stop();
    appendFileSync(join(this.data, "postgresql.conf"), "ssl = on\n");
    await this.start();
  }

  /** Starts a streaming standby of this server. */
  async addStandby(folder = undefined, port = undefined) {
    const standby = await TcpPostgres.#allocate(folder, port);
    const options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
    await this.#run("pg_basebackup", "-d", this.url, "-D", standby.data, ...options);
    return standby.start();
  }

  /** From here on, a commit is acknowledged only once a standby has it. */
  async replicateSynchronously() {
    await query(this.url, "alter system set synchronous_standby_names = '*'");
    await query(this.url, "select pg_reload_conf()");
    await eventually(async () => {
      const standbys = await query(this.url, "select from pg_stat_replication where sync_state = 'sync'");
      if (standbys.length === 0) throw new Error("no standby is synchronous yet");
    });
  }

  async promote() {
    await query(this.url, "alter system reset synchronous_standby_names");
    await query(this.url, "select pg_reload_conf()");
    await query(this.url, "select pg_promote()");
  }

  /** Copies the server's folder, with the server stopped meanwhile. Resolves to a function that puts the copy back. */
  async keepCopy() {
    const copy = join(scratch(), "copy");
    await this.stop();
    await run(["cp", "--archive", this.data, copy]);
    await this.start();
    return async () => {
      await this.stop();
      rmSync(this.data, { recursive: true });
      await run(["cp", "--archive", copy, this.data]);
      await this.start();
    };
  }
}

/**
 * Starts Debian's PgBouncer in front of a server, with its default settings but for the mode: `session` or
 * `transaction`.
 */
export async function startPgBouncer(serverPort, mode) {
  const unpacked = await unpackPackages(["pgbouncer", "libc-ares2", "libevent-2.1-7"]);
  const folder = unprivilegedFolder();
  // The cache may lie where the unprivileged account cannot enter.
  await run(["cp", "--recursive", join(unpacked, "usr"), folder]);
  const libraries = readdirSync(join(folder, "usr/lib")).map((name) => join(folder, "usr/lib", name));
  const port = await freePort();
  const settings = join(folder, "pgbouncer.ini");
  const lines = [
    "[databases]",
    `* = host=127.0.0.1 port=${serverPort}`,
    "[pgbouncer]",
    "listen_addr = 127.0.0.1",
    `listen_port = ${port}`,
    "unix_socket_dir =",
    "auth_type = trust",
    `auth_file = ${join(folder, "users")}`,
    `pool_mode = ${mode}`,
    // Each of a process's connections takes one of the server's in session mode.
    `default_pool_size = ${mode === "session" ? 80 : 5}`,
    "server_login_retry = 1",
  ];
  writeFileSync(settings, `${lines.join("\n")}\n`, { mode: 0o644 });
  writeFileSync(join(folder, "users"), '"oakum" ""\n', { mode: 0o644 });
  const [program, ...args] = unprivileged([join(folder, "usr/sbin/pgbouncer"), settings]);
  const env = { ...process.env, LD_LIBRARY_PATH: libraries.join(":") };
  const url = `postgres://oakum@127.0.0.1:${port}/postgres`;
  let child;
  const bouncer = {
    port,
    url,
    log: "",
    async start() {
      child = spawn(program, args, { env, stdio: ["ignore", "ignore", "pipe"] });
      child.stderr.on("data", (text) => (bouncer.log += text));
      await eventually(() => query(url, "select 1"));
      return bouncer;
    },
    async stop() {
      if (child.kill("SIGKILL")) await once(child, "exit");
    },
  };
  return bouncer.start();
}

/** Starts a proxy whose open connections can be frozen: they stay open and pass nothing, as after a silent failover. */
export async function startFreezingProxy(targetPort, ownPort = undefined) {
  const pairs = new Set();
  let freezesNew = false;
  function freeze(pair) {
    for (const socket of pair) socket.unpipe().pause();
  }
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (inbound) => {
    const outbound = connect({ host: "127.0.0.1", port: targetPort, noDelay: true });
    const pair = [inbound, outbound];
    pairs.add(pair);
    for (const socket of pair) {
      socket.on("error", () => {
        inbound.destroy();
        outbound.destroy();
      });
    }
    inbound.on("close", () => {
      pairs.delete(pair);
      outbound.destroy();
    });
    if (!freezesNew) inbound.pipe(outbound).pipe(inbound);
  }).listen(ownPort ?? (await freePort()), "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  return {
    port,
    url: `postgres://oakum@127.0.0.1:${port}/postgres`,
    freezeOpenConnections: () => pairs.forEach(freeze),
    freezeAll() {
      freezesNew = true;
      pairs.forEach(freeze);
    },
    /** Closes every connection, and passes new ones. */
    reset() {
      freezesNew = false;
      for (const socket of [...pairs].flat()) socket.destroy();
    },
    stop() {
      server.close();
      this.reset();
    },
  };
}
