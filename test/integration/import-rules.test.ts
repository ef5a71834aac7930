import assert from "node:assert/strict";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/basics.js";

test("the linter refuses imports across the design's boundaries", async () => {
  const imports = {
    "libs/store/a.ts": ["../../services/topology/service.js", false],
    "services/topology/a.ts": ["../provisioner/service.js", false],
    "services/topology/groups/a.ts": ["../../node-agent/hub/session.js", false],
    "services/provisioner/a.ts": ["../topology/service.js", false],
    "services/node-agent/hub/a.ts": ["../../provisioner/service.js", false],
    "services/node-agent/agent/a.ts": ["../../../libs/store/store.js", false],
    "services/topology/b.ts": ["../../libs/store/store.js", true],
    "cli/a.ts": ["../services/topology/service.js", true],
  };
  const cwd = scratch();
  cpSync(packageFile("biome.json"), join(cwd, "biome.json"));
  for (const [file, [target, allowed]] of Object.entries(imports)) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), `import { x } from "${target}";\n\nx();\n`);
    const { code, stderr } = await tryRun(
      [packageFile("node_modules/.bin/biome"), "lint", "--vcs-enabled=false", file],
      { cwd },
    );
    assert.deepEqual([code === 0, stderr.includes("noRestrictedImports")], [allowed, !allowed], `${file}\n${stderr}`);
  }
});
