import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { File, Presence } from "../../api/index.js";
import { applyEdits } from "./file-edits.js";

const edit = (text, edits) => applyEdits(text, File.fromPartial(edits));
const marked = (name, body, comment = "#") => `${comment} BEGIN oakum ${name}\n${body}${comment} END oakum ${name}\n`;
const port = { content: "Port 2", match: "^#?Port " };

const CASES = [
  ["adds a line after a last line that has no break", "a", { lines: { l: { content: "b" } } }, "a\nb\n"],
  ["leaves a last line that is right without its break", "a\nPort 2", { lines: { port } }, "a\nPort 2"],
  ["replaces the last line that matches", "#Port 1\na\nPort 1\nb\n", { lines: { port } }, "#Port 1\na\nPort 2\nb\n"],
  [
    "inserts before a pattern",
    "a\nMatch x\nMatch y\n",
    { lines: { l: { ...port, insertBefore: "^Match" } } },
    "a\nPort 2\nMatch x\nMatch y\n",
  ],
  [
    "removes every line that matches",
    "Port 1\na\n#Port 3\n",
    { lines: { l: { state: Presence.ABSENT, match: port.match } } },
    "a\n",
  ],
  ["takes a line's text literally", "a\n", { lines: { l: { content: "$& $1 .*", match: "^a|\\$" } } }, "$& $1 .*\n"],
  [
    "updates a block where it is",
    `a\n${marked("b", "old\n")}c\n`,
    { blocks: { b: { content: "new" } } },
    `a\n${marked("b", "new\n")}c\n`,
  ],
  [
    "changes a block's comment sign",
    marked("b", ""),
    { blocks: { b: { content: "", comment: ";" } } },
    marked("b", "", ";"),
  ],
  [
    "removes a block that is not declared, and a second copy",
    marked("a", "") + marked("b", "") + marked("b", ""),
    { blocks: { b: { content: "" } } },
    marked("b", ""),
  ],
  [
    "matches no line inside a block",
    marked("b", "Port 1\n"),
    { blocks: { b: { content: "Port 1" } }, lines: { port } },
    `${marked("b", "Port 1\n")}Port 2\n`,
  ],
];
for (const [name, text, edits, want] of CASES) test(`an edit ${name}`, () => assert.equal(edit(text, edits), want));

const REFUSED = [
  ["a block that has lost its end", "# BEGIN oakum b\ntheirs\n", {}, /markers of the block b are not a pair/],
  ["a block that has lost its beginning", "theirs\n# END oakum b\n", {}, /markers of the block b are not a pair/],
  [
    "two lines that replace each other",
    "",
    { lines: { a: port, b: { ...port, content: "Port 3" } } },
    /also matches the line a/,
  ],
  [
    "a pattern that takes for ever",
    `${"a".repeat(50)}!\n`,
    { lines: { l: { content: "a", match: "^(a+)+$" } } },
    /takes too long/,
  ],
];
for (const [name, text, edits, want] of REFUSED)
  test(`an edit refuses ${name}`, () => assert.throws(() => edit(text, edits), want));

test("a second edit changes nothing, and taking a block out again gives the old text back", () => {
  const texts = fc
    .array(fc.oneof(fc.string(), fc.constant("Port 1")))
    .map((lines) => lines.map((line) => `${line}\n`).join(""));
  const isStable = fc.property(texts, texts, (text, content) => {
    const blocks = { b: { content, insertBefore: "^P" } };
    const edited = edit(text, { blocks, lines: { port } });
    assert.equal(edit(edited, { blocks, lines: { port } }), edited);
    assert.equal(edit(edit(text, { blocks }), {}), text);
  });
  fc.assert(isStable, { seed: 1 });
});
