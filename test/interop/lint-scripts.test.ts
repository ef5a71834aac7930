// The checks of the API that `npm run lint` makes, each on an edited copy of the files that it reads.
import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run, searchPath, tryRun } from "../../libs/base/programs.js";
import { edited } from "../support/edit-text.js";
import { scratch } from "../support/scratch.js";

function assertLinksLeadSomewhere(folder) {
  const pages = new Map(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), "utf8")]));
  const anchorsOf = (text) => text.match(/(?<=^#+ ).*/gm).map((title) => title.replaceAll(".", "").toLowerCase());
  const anchors = new Map([...pages].map(([name, text]) => [name, anchorsOf(text)]));
  for (const [name, text] of pages) {
    for (const [link, target, anchor] of text.matchAll(/\]\(([^)#]*)#?([^)]*)\)/g)) {
      if (anchor) {
        const headings = anchors.get(target || name)?.filter((other) => other === anchor);
        assert.equal(headings?.length, 1, `${name}: ${link}`);
      } else {
        assert.ok(existsSync(join(folder, target)), `${name}: ${link}`);
      }
    }
  }
}

describe("the checks in npm run lint", () => {
  const copyOf = (...paths) => {
    const folder = scratch();
    for (const path of paths) cpSync(packageFile(path), join(folder, path), { recursive: true });
    return folder;
  };

  test("the check for breaking changes passes a new field, and fails a renamed one", async () => {
    const cwd = copyOf("package.json", "buf.yaml", "proto", "dist/proto-imports", "scripts");
    const file = "proto/oakum/common/v1/requests.proto";
    const checkWith = (field) => {
      writeFileSync(join(cwd, file), edited(readFileSync(packageFile(file), "utf8"), "string name = 2;", field));
      const env = { PATH: `${packageFile("node_modules/.bin")}:${searchPath()}` };
      return tryRun(["npm", "run", "--silent", "api:breaking"], { cwd, env });
    };
    assert.deepEqual(await checkWith("string name = 2; string more = 999;"), { code: 0, stdout: "", stderr: "" });
    const { code, stdout } = await checkWith("string title = 2;");
    assert.notEqual(code, 0);
    assert.match(stdout, /"GetRequest" changed name from "name" to "title"/);
  });

  test("an edited or left-over reference page fails until it is generated again, and every link leads somewhere", async () => {
    const cwd = copyOf("dist/descriptors.binpb", "proto");
    const folder = join(cwd, "docs/reference/api");
    const script = [process.execPath, packageFile("scripts/reference.mjs")];
    await run(script, { cwd });
    for (const name of ["oakum.system.v1.md", "oakum.gone.v1.md"]) writeFileSync(join(folder, name), "# Old\n");
    const { code, stderr } = await tryRun([...script, "--check"], { cwd });
    assert.deepEqual([code, stderr.match(/oakum\.\w+/g)], [1, ["oakum.system", "oakum.gone"]]);
    await run(script, { cwd });
    await run([...script, "--check"], { cwd });
    assertLinksLeadSomewhere(folder);
  });
});
