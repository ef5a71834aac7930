// The process behind `runInWorker`. It runs one oakum command at a time, each with its own arguments, environment and
// standard streams, and replies with what the command printed and its exit code.
import { Console } from "node:console";
import { Readable, Writable } from "node:stream";

const ENTRY_POINT = new URL("../../cli/bundled/main.js", import.meta.url);

let commandCount = 0;

function replaceStream(name, stream) {
  Object.defineProperty(process, name, { value: stream, configurable: true });
}

/** Replaces `process.stdout` or `process.stderr`. Returns a function that gives all the text written since. */
function captureStream(name) {
  const chunks = [];
  const write = (chunk, _encoding, done) => {
    chunks.push(chunk);
    done();
  };
  replaceStream(name, new Writable({ write }));
  return () => Buffer.concat(chunks).toString();
}

function replaceEnvironment(env) {
  for (const name of Object.keys(process.env)) {
    if (!(name in env)) delete process.env[name];
  }
  Object.assign(process.env, env);
}

async function runCommand({ args, input = "", env }) {
  process.argv = [process.execPath, "oakum", ...args];
  process.exitCode = 0;
  replaceEnvironment(env);
  replaceStream("stdin", Readable.from([Buffer.from(input)], { objectMode: false }));
  const readStdout = captureStream("stdout");
  const readStderr = captureStream("stderr");
  globalThis.console = new Console(process.stdout, process.stderr);

  // A new query makes Node evaluate the entry point again, while the modules that it imports stay loaded.
  await import(`${ENTRY_POINT}?command=${++commandCount}`);

  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.removeAllListeners(signal);
  return { code: process.exitCode, stdout: readStdout(), stderr: readStderr() };
}

process.on("message", async (command) => process.send(await runCommand(command)));
process.on("disconnect", () => process.exit());
