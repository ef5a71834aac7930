// Follows a tutorial the way that a reader would, by running the code blocks of its Markdown.
// docs/development/writing-the-manual.md describes the blocks and their options.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { searchPath, tryRun } from "../../libs/base/programs.js";
import { CLI } from "./commands.js";
import { eventually } from "./eventually.js";
import { codeBlocksOf, pagesIn, readPage } from "./manual.js";
import { scratch } from "./scratch.js";
import { matchOutput, withActualValues } from "./shown-output.js";

/** The first `apply` on real hosts may have to build their root file system. */
const COMMAND_TIMEOUT_MS = 11 * 60_000;

/** Every tutorial is in exactly one of the two lists, so a new one cannot be left untested. */
export function findTutorials() {
  const pages = pagesIn("docs/tutorials");
  const onRealHosts = pages.filter((path) => readPage(path).includes("type: local"));
  const simulated = pages.filter((path) => !onRealHosts.includes(path));
  return { onRealHosts, simulated };
}

function optionValue({ options }, name) {
  const option = options.find((word) => word.startsWith(`${name}=`));
  return option?.slice(name.length + 1).replaceAll('"', "");
}

/** Splits a `console` block into its commands, each with the output that is shown below it. */
function commandsOf({ text }) {
  const [beforeFirstPrompt, ...parts] = text.split(/^\$ /m);
  assert.equal(beforeFirstPrompt, "", "a console block must begin with a command");
  return parts.map((part) => {
    const [command, ...outputLines] = part.split("\n");
    return { command, shownOutput: outputLines.join("\n") };
  });
}

/** Returns the text before an edit (without the lines marked `+`), or after it (without those marked `-`). */
function sideOfDiff(diff, omittedMark) {
  const lines = diff.split("\n").filter((line) => !line.startsWith(omittedMark));
  return lines.map((line) => `${line.slice(1)}\n`).join("");
}

class TutorialReader {
  /** Maps each name or address that the page shows to the one that this run has produced. */
  #actualValues = new Map();
  #oakum;
  #workFolder;
  #env;

  constructor(oakum) {
    this.#oakum = oakum;
    const folder = scratch();
    this.#workFolder = join(folder, "work");
    mkdirSync(this.#workFolder);

    const programFolder = join(folder, "bin");
    mkdirSync(programFolder);
    symlinkSync(CLI, join(programFolder, "oakum"));
    this.#env = {
      PATH: [programFolder, dirname(process.execPath), searchPath()].join(":"),
      OAKUM_CONFIG: this.#oakum.config,
      // The client trusts only oakum's CA, and starts faster without reading others.
      NODE_EXTRA_CA_CERTS: "",
      no_proxy: "*",
    };
  }

  async runBlock(block) {
    if (block.language === "yaml") return writeFileSync(this.#fileOf(block), `${block.text}\n`);
    if (block.language === "diff") return this.#editFile(block);
    assert.equal(block.language, "console", "a tutorial may have only yaml, diff and console blocks");

    for (const step of commandsOf(block)) {
      if (step.command === "oakum up") await this.#startServer(step);
      else if (block.options.includes("retry")) await eventually(() => this.#runCommand(step, block));
      else await this.#runCommand(step, block);
    }
  }

  /** Removes the machines that a failed tutorial has left, because real ones would outlive the server. */
  async cleanUp() {
    if (this.#oakum.server === undefined) return;
    for (const name of await this.#oakum.names("clusters")) await this.#oakum.deleteCluster(name);
  }

  #fileOf(block) {
    const name = optionValue(block, "title");
    assert.ok(name, `this block needs a title="FILE":\n${block.text}`);
    return join(this.#workFolder, name);
  }

  #editFile(block) {
    const path = this.#fileOf(block);
    const parts = readFileSync(path, "utf8").split(sideOfDiff(block.text, "+"));
    assert.equal(parts.length, 2, `this edit must fit exactly one place in its file:\n${block.text}`);
    writeFileSync(path, parts.join(sideOfDiff(block.text, "-")));
  }

  /** Starting a server is a large part of a tutorial's cost, so one that an earlier tutorial started is used again. */
  async #startServer({ shownOutput }) {
    if (this.#oakum.server === undefined) await this.#oakum.up([], { OAKUM_LOG_LEVEL: "info" });
    const { output } = this.#oakum.server;
    assert.ok(matchOutput(`...\n${shownOutput}\n...`, output), `oakum up printed:\n${output}`);
  }

  async #runCommand({ command, shownOutput }, block) {
    const script = `exec 2>&1; ${withActualValues(command, this.#actualValues)}`;
    const options = { cwd: this.#workFolder, env: this.#env, timeoutMs: COMMAND_TIMEOUT_MS };
    const { code, stdout } = await tryRun(["sh", "-c", script], options);

    const report = `$ ${command}\n\nThe page shows:\n${shownOutput}\n\nIt exited with ${code}, and printed:\n${stdout}`;
    assert.equal(code, Number(optionValue(block, "exit") ?? 0), report);
    const actualValues = matchOutput(shownOutput, stdout, { anyOrder: block.options.includes("any-order") });
    assert.ok(actualValues, report);
    for (const [shown, actual] of actualValues) this.#actualValues.set(shown, actual);
  }
}

/**
 * Runs a tutorial in an empty folder, and throws at the first step that differs from the page.
 * The command `oakum up` starts the server of the installation `oakum`, which the caller has to stop.
 */
export async function followTutorial(markdown, oakum) {
  const reader = new TutorialReader(oakum);
  try {
    for (const block of codeBlocksOf(markdown)) await reader.runBlock(block);
  } finally {
    await reader.cleanUp();
  }
}
