import { stripVTControlCharacters } from "node:util";
import { HIDDEN } from "../../../libs/api/redaction/hide.js";

const MAX_LINES = 15;
const MAX_LINE_LENGTH = 200;
const JOIN_TOKENS = /oakum1\.\S+/g;

/** Returns a line as it ends up on a screen, where a carriage return lets later text overwrite the earlier. */
function visiblePartOf(line: string): string {
  const last = line.split("\r").findLast((part) => part.trim() !== "") ?? "";
  return last.replace(/\p{Cc}/gu, " ").trimEnd();
}

/** Returns the last lines of a console's output, as plain text that is safe to store and to print. */
export function consoleTailOf(output: string): string {
  const text = stripVTControlCharacters(output).replace(JOIN_TOKENS, HIDDEN);
  const lines = text
    .split("\n")
    .map(visiblePartOf)
    .filter((line) => line !== "");
  return lines
    .slice(-MAX_LINES)
    .map((line) => line.slice(0, MAX_LINE_LENGTH))
    .join("\n");
}
