// Loads MiniJinja. It is compiled to WebAssembly, so a template can reach no file, program or network.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import * as path from "node:path";
import * as util from "node:util";
import { setFlagsFromString } from "node:v8";
import { compileFunction } from "node:vm";
import { brotliDecompressSync } from "node:zlib";
import type * as MiniJinja from "minijinja-js";

/** The library's two files, compressed and in base64. The build defines this only in the agent's bundle. */
declare const OAKUM_MINIJINJA: Readonly<{ script: string; wasm: string }> | undefined;

export type Environment = MiniJinja.Environment;

/** This is 64 MiB. Without a limit, one expression such as `"a" * 1000000000` takes gigabytes. */
const MAX_MEMORY_PAGES = 1_024;

let instance: typeof MiniJinja | undefined;

function readLibrary(): Readonly<{ script: Buffer; wasm: Buffer }> {
  if (typeof OAKUM_MINIJINJA === "object") {
    const unpack = (text: string): Buffer => brotliDecompressSync(Buffer.from(text, "base64"));
    return { script: unpack(OAKUM_MINIJINJA.script), wasm: unpack(OAKUM_MINIJINJA.wasm) };
  }
  const scriptPath = createRequire(import.meta.url).resolve("minijinja-js");
  const wasmPath = path.join(path.dirname(scriptPath), "minijinja_js_bg.wasm");
  return { script: readFileSync(scriptPath), wasm: readFileSync(wasmPath) };
}

/** The library's script is run by hand, because an import would give only one instance in the life of the process. */
function instantiate(): typeof MiniJinja {
  setFlagsFromString(`--wasm-max-mem-pages=${MAX_MEMORY_PAGES}`);
  const { script, wasm } = readLibrary();
  const modules: Record<string, unknown> = { path, util, fs: { readFileSync: () => wasm } };
  const module = { exports: {} };
  // The library prints its panics, which may quote a Secret.
  const silentConsole = { error: () => {} };

  // Without FinalizationRegistry, the garbage collector cannot call into an instance that has been discarded.
  const parameters = ["module", "require", "__dirname", "console", "FinalizationRegistry"];
  const runScript = compileFunction(script.toString(), parameters);
  runScript(module, (name: string) => modules[name], "/", silentConsole, undefined);
  return module.exports as typeof MiniJinja;
}

export function createEnvironment(): Environment {
  instance ??= instantiate();
  return new instance.Environment();
}

/** Has to be called once the engine has run out of memory or been interrupted, which leaves its memory in disorder. */
export function discardEngine(): void {
  instance = undefined;
}
