// Runs the tutorials that use simulated hosts, and checks that the runner notices a tutorial that is wrong.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { readPage } from "../support/manual.js";
import { Oakum } from "../support/oakum.js";
import { matchOutput, withActualValues } from "../support/shown-output.js";
import { findTutorials, followTutorial } from "../support/tutorial.js";

describe("the tutorials on simulated hosts", () => {
  const oakum = new Oakum();
  after(() => oakum.server?.stop());

  for (const path of findTutorials().simulated) {
    test(`${path} works as written`, () => followTutorial(readPage(path), oakum));
  }
});

describe("a tutorial fails", () => {
  const fenced = (info, text) => `\`\`\`${info}\n${text}\n\`\`\`\n`;
  const file = fenced('yaml title="a.yaml"', "size: 1");
  const cases = [
    ["if a command prints something else", fenced("console", "$ echo one\ntwo"), /and printed:\none/],
    ["if a command fails", fenced("console", "$ exit 2"), /exited with 2/],
    ["if a command that should fail succeeds", fenced("console exit=1", "$ true"), /exited with 0/],
    ["if an edit does not fit its file", file + fenced('diff title="a.yaml"', "-size: 2\n+size: 3"), /exactly one/],
    ["if a manifest has no file name", fenced("yaml", "size: 1"), /needs a title/],
    ["if a block would not be run", fenced("sh", "oakum status"), /may have only/],
  ];
  for (const [name, markdown, message] of cases) {
    test(name, () => assert.rejects(followTutorial(markdown, new Oakum()), message));
  }
});

describe("the output that a page shows", () => {
  const cases = [
    ["may differ in names, addresses and ages", "web-2m7hq  10.0.0.2  5s", "web-rd55b 10.1.1.9 12s", true],
    ["may not differ in the prefix of a name", "web-2m7hq", "db-2m7hq", false],
    ["may not differ in a count", "2/2 ready", "1/2 ready", false],
    ["may not differ in a version", "on 1.35.5", "on 1.36.1", false],
    ["may leave out lines at an ellipsis", "a\n...\nd", "a\nb\nc\nd", true],
    ["may not leave out lines elsewhere", "a\n...\nc", "a\nb\nc\nd", false],
    ["may cut a line short with an ellipsis", "Failing: ...", "Failing: probe site", true],
    ["may not change the order of lines", "a\nb", "b\na", false],
  ];
  for (const [name, shown, actual, matches] of cases) {
    test(name, () => assert.equal(matchOutput(shown, actual) !== undefined, matches));
  }

  test("gives later commands the name of the host that is really in the shown state", () => {
    const shown = "web-2m7hq Failing\nweb-nsfzq Waiting";
    const actualValues = matchOutput(shown, "web-bbbbb Waiting\nweb-ccccc Failing", { anyOrder: true });
    assert.equal(withActualValues("oakum why host web-nsfzq", actualValues), "oakum why host web-bbbbb");
  });
});
