// Writes the generated pages: docs/reference/api from the compiled .proto files, docs/reference/reasons.md from the
// table of reasons, and docs/reference/commands.md from the definitions of the commands.
// With --check it writes nothing, and fails if a page is stale.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { program } from "../dist/cli/oakum.js";
import { REASON_SECTIONS } from "../dist/libs/api/reason-table.js";
import { commandsPage } from "./commands-page.mjs";
import { reasonsPage } from "./reasons-page.mjs";
import { referencePages } from "./reference-pages.mjs";

const FOLDER = "docs/reference/api";

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync("dist/descriptors.binpb")));
const wanted = new Map([...referencePages(registry)].map(([name, text]) => [join(FOLDER, name), text]));
wanted.set("docs/reference/reasons.md", reasonsPage(REASON_SECTIONS));
wanted.set("docs/reference/commands.md", commandsPage(program));

const names = existsSync(FOLDER) ? readdirSync(FOLDER).filter((name) => name.endsWith(".md")) : [];
const paths = new Set([...wanted.keys(), ...names.map((name) => join(FOLDER, name))]);
const textOf = (path) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
const stale = [...paths].filter((path) => textOf(path) !== wanted.get(path));

if (process.argv.includes("--check")) {
  for (const path of stale) console.error(`${path} does not match its source; run npm run format`);
  process.exitCode = stale.length > 0 ? 1 : 0;
} else {
  mkdirSync(FOLDER, { recursive: true });
  for (const path of stale) {
    if (wanted.has(path)) writeFileSync(path, wanted.get(path));
    else rmSync(path);
  }
}
