// The rules for blocks and lines, which go into a file that somebody else has written.
import { type Block, type Line, Presence } from "../../../../api/index.js";
import { messageOf } from "../../../../base/errors.js";
import { TimeLimitError } from "../../../../base/time-limit.js";
import type { Field } from "../../../manifest/field.js";
import { isBlockMarker, matchesPattern } from "../../../profile/file-edits.js";

function checkPattern(pattern: string, field: Field): void {
  try {
    new RegExp(pattern);
  } catch (error) {
    field.report(messageOf(error));
  }
}

function checkOneText(edit: Block | Line, field: Field): void {
  const { content, template } = edit;
  if ((content === undefined) === (template === undefined)) field.report("needs content or template, and not both");
  else if (content !== undefined) checkEditText(content, edit, field.at("content"));
}

export function admitBlock(name: string, block: Block, field: Field): void {
  field.requireName(name);
  checkOneText(block, field);
  checkPattern(block.insertBefore, field.at("insertBefore"));
  if (!/^\S{0,8}$/.test(block.comment)) field.at("comment").report("must be up to 8 characters, such as ; or //");
}

export function admitLine(name: string, line: Line, field: Field): void {
  field.requireName(name);
  line.state = field.at("state").enumValue(line.state, Presence, Presence.PRESENT);
  const isRemovedByPattern = line.state === Presence.ABSENT && line.match !== "";
  if (!isRemovedByPattern) checkOneText(line, field);
  checkPattern(line.match, field.at("match"));
  checkPattern(line.insertBefore, field.at("insertBefore"));
}

function checkBlockText(text: string, field: Field): void {
  if (text.split("\n").some(isBlockMarker)) field.report("has a line that looks like oakum's marker; change that line");
}

/** A line that its own pattern misses would leave the next matching line to be replaced in the next pass. */
function checkMatchesItself(text: string, { state, match }: Line, field: Field): void {
  if (state === Presence.ABSENT || match === "") return;
  try {
    if (!matchesPattern([text], match)[0]) field.report("does not match its own `match`; widen that, as in ^#?Port");
  } catch (error) {
    // A pattern that is not valid has been reported at its own field.
    if (error instanceof TimeLimitError) field.report("its `match` takes too long; simplify it");
  }
}

function checkLineText(text: string, line: Line, field: Field): void {
  const withoutEnd = text.replace(/\n$/, "");
  if (withoutEnd === "" || /[\r\n]/.test(withoutEnd)) field.report("must be one line of text; for more, use a block");
  else checkMatchesItself(withoutEnd, line, field);
  checkBlockText(withoutEnd, field);
}

/** Checks the final text of a block or a line. */
export function checkEditText(text: string, edit: Block | Line, field: Field): void {
  if ("match" in edit) checkLineText(text, edit, field);
  else checkBlockText(text, field);
}
