// Every complete manifest in the manual must pass admission. A fragment has no `apiVersion`, and is not checked.
import assert from "node:assert/strict";
import { test } from "node:test";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { codeBlocksOf, pagesIn, readPage } from "../support/manual.js";

function manifestsIn(path) {
  const blocks = codeBlocksOf(readPage(path));
  return blocks.filter(({ language, text }) => language === "yaml" && /^apiVersion: oakum\//m.test(text));
}

const pagesWithManifests = ["README.md", ...pagesIn("docs")].filter((path) => manifestsIn(path).length > 0);

test("the manual has manifests to check", () => assert.ok(pagesWithManifests.length > 0));

for (const path of pagesWithManifests) {
  test(`the manifests in ${path} are admitted`, async () => {
    for (const [index, { text }] of manifestsIn(path).entries()) {
      const source = { file: `manifest ${index + 1}`, bytes: Buffer.from(text) };
      // A page may refer to resources that it does not declare.
      const { warnings } = await readManifest([source], { partial: true, isFirstLook: false });
      assert.deepEqual(warnings, []);
    }
  });
}
