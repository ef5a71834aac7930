// Other versions of Node than the one that runs the tests.
import { appendFileSync, existsSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { readElf } from "../../libs/agent-package/elf.js";
import { packageFile } from "../../libs/base/package-files.js";
import { run } from "../../libs/base/programs.js";
import { cached, condaEnvironment } from "./tool-cache.js";

/** Resolves to the folder of conda-forge's Node, which has `bin/node` and `bin/npm`. */
export const condaNode = (major) => condaEnvironment(`nodejs-${major}`, [`nodejs=${major}`]);

function asEightBytes(number) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(number));
  return bytes;
}

/** Adds the libraries in `folder` that a program needs to `found`, each after those that it needs itself. */
async function findLibraries(program, folder, found = new Set()) {
  for (const name of (await readElf(program)).libraries) {
    const path = join(folder, name);
    if (found.has(path) || !existsSync(path)) continue;
    await findLibraries(path, folder, found);
    found.add(path);
  }
  return found;
}

/**
 * Resolves to a Node that is one self-contained file, as packages need. Neither Debian nor conda-forge has such a
 * build, so this joins conda-forge's program and libraries into one. It needs gcc.
 */
export async function oneFileNode(major) {
  const prefix = await condaNode(major);
  const folder = await cached(`one-file-node-${major}`, async (draft) => {
    mkdirSync(draft);
    const node = join(draft, "node");
    await run(["gcc", "-O1", "-o", node, packageFile("test/support/one-file-node.c")]);

    const start = statSync(node).size;
    for (const path of await findLibraries(join(prefix, "bin/node"), join(prefix, "lib"))) {
      const library = readFileSync(path);
      appendFileSync(node, Buffer.concat([asEightBytes(library.length), library]));
    }
    appendFileSync(node, asEightBytes(start));
  });
  return join(folder, "node");
}
