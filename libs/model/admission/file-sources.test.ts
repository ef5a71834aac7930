import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withScratch } from "../../base/files.js";
import { readSources } from "../manifest/files.js";
import { readManifest } from "./read-manifest.js";

/** Reads a profile with one file, in a folder that also has the file `text` and a link to a file outside it. */
function readFile(declaration, bytes = "") {
  return withScratch(async (root) => {
    const folder = join(root, "profiles");
    const spec = { files: { "/f": declaration } };
    mkdirSync(folder);
    writeFileSync(join(root, "outside"), "private");
    symlinkSync("../outside", join(folder, "link"));
    writeFileSync(join(folder, "text"), bytes);
    writeFileSync(
      join(folder, "p.yaml"),
      JSON.stringify({ apiVersion: "oakum/v1", kind: "HostProfile", metadata: { name: "p" }, spec }),
    );
    const { entries } = await readManifest(await readSources([folder]), { partial: false });
    return entries[0].resource.spec.files["/f"];
  });
}

test("a source keeps its bytes, and a template reads like a clean one however it was saved", async () => {
  assert.equal((await readFile({ source: "./text" }, "a\r\n")).content, "a\r\n");
  assert.equal((await readFile({ source: "text" }, "\uFEFFa")).base64, "77u/YQ==");
  for (const encoding of ["utf8", "utf16le"]) {
    assert.equal((await readFile({ templateSource: "text" }, Buffer.from("\uFEFFé\r\n", encoding))).template, "é\n");
  }
});

const REFUSED = [
  ["a path that leaves the folder", { source: "../outside" }, "", /at or below the manifest's folder/],
  ["an absolute path", { source: "/etc/passwd" }, "", /at or below the manifest's folder/],
  ["a link that leaves the folder", { source: "link" }, "", /a link leads out of the manifest's folder/],
  ["a missing file", { source: "txet" }, "", /txet: there is no such file/],
  ["a large file", { source: "text" }, Buffer.alloc(2 ** 20 + 1), /use downloads for a larger file/],
  ["a source beside content", { source: "text", content: "" }, "", /has source or its own text, not both/],
  [
    "an unknown name, at its line of the template",
    { templateSource: "text" },
    "\n\n{{ values.a }}",
    /profiles\/text:3:1: .*values.a is unknown/,
  ],
];
for (const [name, declaration, bytes, want] of REFUSED) {
  test(`reading refuses ${name}`, () => assert.rejects(readFile(declaration, bytes), want));
}
