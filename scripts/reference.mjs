// Writes docs/reference from the compiled .proto files. With --check it writes nothing, and fails if a page is stale.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { referencePages } from "./reference-pages.mjs";

const FOLDER = "docs/reference";

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync("dist/descriptors.binpb")));
const wanted = referencePages(registry);
const present = existsSync(FOLDER) ? readdirSync(FOLDER).filter((name) => name.endsWith(".md")) : [];
const textOf = (name) => (present.includes(name) ? readFileSync(join(FOLDER, name), "utf8") : undefined);
const stale = [...new Set([...wanted.keys(), ...present])].filter((name) => textOf(name) !== wanted.get(name));

if (process.argv.includes("--check")) {
  for (const name of stale) console.error(`${join(FOLDER, name)} does not match proto/; run npm run format`);
  process.exitCode = stale.length > 0 ? 1 : 0;
} else {
  mkdirSync(FOLDER, { recursive: true });
  for (const name of stale) {
    if (wanted.has(name)) writeFileSync(join(FOLDER, name), wanted.get(name));
    else rmSync(join(FOLDER, name));
  }
}
