// Runs the commands of the manual's page on grpcurl, and compares their output with what the page shows.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { after, before, describe, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { searchPath, tryRun } from "../../libs/base/programs.js";
import { Oakum } from "../support/oakum.js";
import { unless } from "../support/skip.js";
import { condaTool } from "../support/tools.js";

const grpcurl = await condaTool("grpcurl");
const jq = await condaTool("jq");
const oakum = new Oakum();
before(() => oakum.up());
after(() => oakum.server.stop());

describe("docs/how-to/call-the-api-with-grpcurl.md", unless(grpcurl.obstacle ?? jq.obstacle), () => {
  const page = readFileSync(packageFile("docs/how-to/call-the-api-with-grpcurl.md"), "utf8");
  const codeBlocks = (text, language) =>
    [...text.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, body]) => body);
  const unindented = (text) => text.replace(/^[ \t]+/gm, "");
  /** In the output that the page shows, `…` on a line of its own stands for any lines, and elsewhere for any text. */
  const patternOf = (shown) => {
    const literal = unindented(shown).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(`^${literal.replace(/^…\n/gm, "(?:.*\n)*").replaceAll("…", ".*")}$`);
  };
  /** A command starts with `$`, and goes on in the indented lines right after it. */
  const COMMAND = /^\$ (.*\n(?: .*\n)*)/gm;

  for (const section of page.split(/^## /m).slice(1)) {
    test(section.split("\n")[0], async () => {
      const transcript = codeBlocks(section, "console").join("");
      const commands = [...transcript.matchAll(COMMAND)].map(([, command]) => command);
      assert.notEqual(commands.length, 0);
      const script = ["exec 2>&1\n", ...codeBlocks(page, "sh"), ...commands].join("");
      const { stdout } = await tryRun(["bash", "-c", script], {
        cwd: oakum.dataDir,
        env: { PATH: [dirname(grpcurl.path), dirname(jq.path), searchPath()].join(":") },
        timeoutMs: 120_000,
      });
      assert.match(unindented(stdout), patternOf(transcript.replace(COMMAND, "")));
    });
  }
});
