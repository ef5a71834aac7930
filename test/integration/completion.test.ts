// Completion of names, which come from a running server.
import assert from "node:assert/strict";
import { test } from "node:test";
import { complete } from "../../cli/commands/completion/candidates.js";
import { program } from "../../cli/oakum.js";
import { edited } from "../support/edit-text.js";
import { eventually } from "../support/eventually.js";
import { simulatedExample } from "../support/example-manifest.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

async function completionsOf(line) {
  const found = await complete(program, line);
  return typeof found === "string" ? found : found.map(({ word }) => word).join(" ");
}

test("completion asks the server for names, and is quiet without one", async (t) => {
  const oakum = await new Oakum().up([], { OAKUM_LOG_LEVEL: "warn" });
  t.after(() => oakum.server.stop());
  process.env.OAKUM_CONFIG = oakum.config;
  await oakum.applyManifest(
    documents(edited(simulatedExample, "replicas: 3", "replicas: 0"), resource("Project", "other", {})),
  );
  for (const [line, expected] of Object.entries({
    "oakum status ": "shop",
    "oakum status -p other ": "",
    "oakum status --project o": "other",
    "oakum get HostProfiles ": "web",
    "oakum provider pools ": "lab",
    "oakum scale shop ": "front",
    "oakum token create --profile ": "web",
  }))
    await eventually(async () => assert.equal(await completionsOf(line), expected, line));
  await oakum.server.stop();
  const { code, stdout, stderr } = await oakum.run(["__complete", "--", "oakum status "]);
  assert.deepEqual([code, stdout, stderr], [0, "words\n", ""]);
});
