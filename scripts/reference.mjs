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

const API_FOLDER = "docs/reference/api";

const registry = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync("dist/descriptors.binpb")));
const wantedPages = new Map([...referencePages(registry)].map(([name, text]) => [join(API_FOLDER, name), text]));
wantedPages.set("docs/reference/reasons.md", reasonsPage(REASON_SECTIONS));
wantedPages.set("docs/reference/commands.md", commandsPage(program));

// A page in the folder that is no longer generated is stale too, and is deleted.
const existingNames = existsSync(API_FOLDER) ? readdirSync(API_FOLDER).filter((name) => name.endsWith(".md")) : [];
const paths = new Set([...wantedPages.keys(), ...existingNames.map((name) => join(API_FOLDER, name))]);
const textOf = (path) => (existsSync(path) ? readFileSync(path, "utf8") : undefined);
const stalePaths = [...paths].filter((path) => textOf(path) !== wantedPages.get(path));

if (process.argv.includes("--check")) {
  for (const path of stalePaths) console.error(`${path} does not match its source; run npm run format`);
  process.exitCode = stalePaths.length > 0 ? 1 : 0;
} else {
  mkdirSync(API_FOLDER, { recursive: true });
  for (const path of stalePaths) {
    if (wantedPages.has(path)) writeFileSync(path, wantedPages.get(path));
    else rmSync(path);
  }
}
