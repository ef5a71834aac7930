// The ways in which a test runs the oakum command line.
import assert from "node:assert/strict";
import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { packageFile } from "../../libs/base/package-files.js";
import { searchPath, tryRun } from "../../libs/base/programs.js";
import { eventually } from "./eventually.js";

export const CLI = packageFile("dist/cli/main.js");

/** Longer than the longest `--timeout` that a test passes. */
const COMMAND_TIMEOUT_MS = 31 * 60_000;
const SERVER_START_TIMEOUT_MS = 300_000;

/**
 * Runs a command as a process of its own. Resolves to `{ code, stdout, stderr }`. The options are those of `tryRun`.
 */
export function runCli(args, options = {}) {
  return tryRun([process.execPath, CLI, ...args], { timeoutMs: COMMAND_TIMEOUT_MS, ...options });
}

const idleWorkers = [];

function nextReply(worker) {
  return new Promise((resolve, reject) => {
    const onExit = (code, signal) => reject(new Error(`the command's process ended with ${signal ?? code}`));
    worker.once("exit", onExit);
    worker.once("message", (reply) => {
      worker.off("exit", onExit);
      resolve(reply);
    });
  });
}

/**
 * Like `runCli`, but in a process that is kept for later commands, because loading the code is most of the cost of a
 * command. Use `runCli` to test the process itself: its signals, its pipes, or what it reads when it starts.
 */
export async function runInWorker(args, { input, env } = {}) {
  const fullEnv = { ...process.env, PATH: searchPath(), LC_ALL: "C", ...env };
  const worker =
    idleWorkers.pop() ??
    fork(packageFile("dist/test/support/command-worker.js"), {
      env: fullEnv,
      execArgv: [],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
  worker.ref();
  worker.channel.ref();
  worker.send({ args, input, env: fullEnv });
  const result = await nextReply(worker);

  // An idle worker must not keep the test's process alive. It exits by itself when that process does.
  worker.unref();
  worker.channel.unref();
  idleWorkers.push(worker);
  return result;
}

const runningServers = new Set();
process.on("exit", () => {
  for (const server of runningServers) server.kill("SIGKILL");
});

/** Starts `oakum up` or `oakum serve`, and resolves once it says that it is ready. */
export async function startServer(args, env = {}) {
  // Each change waits for its trial on every real host, so trials are short unless a test asks for more.
  const defaults = { OAKUM_LOG_LEVEL: "debug", OAKUM_MIN_READY: "1s" };
  const child = spawn(process.execPath, [CLI, ...args], { env: { ...process.env, ...defaults, ...env } });
  runningServers.add(child);
  const exited = once(child, "exit").finally(() => runningServers.delete(child));
  const streams = [child.stdout, child.stderr];
  const server = {
    pid: child.pid,
    address: "",
    output: "",
    isRunning: () => runningServers.has(child),
    /** Passes the output so far, and all later output, to `listener`. Later output is no longer kept in `output`. */
    follow(listener) {
      listener(server.output);
      for (const stream of streams) stream.removeAllListeners("data").on("data", listener);
    },
    /** Resolves to the exit code. */
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      const [code] = await exited;
      return code;
    },
  };
  for (const stream of streams) stream.on("data", (text) => (server.output += text));

  await eventually(() => {
    server.address = /^oakum is ready on (\S+)\n/m.exec(server.output)?.[1];
    assert.ok(server.address || child.exitCode !== null, server.output);
  }, SERVER_START_TIMEOUT_MS);
  assert.ok(server.address, server.output);
  return server;
}
