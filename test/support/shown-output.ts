// Compares the output that a page of the manual shows with the output that a command really printed.

// These parts of the output differ from one run to the next. Names and addresses also appear in later commands.
const GENERATED_NAME = /\b([a-z][a-z-]*)-[b-df-hj-np-tv-z\d]{5}\b/g;
const ADDRESS = /\b10\.\d+\.\d+\.\d+\b|\b2001:db8::[\da-f:]+/g;
const NAME_OR_ADDRESS = new RegExp(`${GENERATED_NAME.source}|${ADDRESS.source}`, "g");
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;
const DURATION = /\b(?:\d+[smh])+\b/g;
const LOOPBACK_PORT = /(?<=127\.0\.0\.1:)\d+/g;
const ZONE = /(?<=zone )[a-z]\b/g;
const OTHER_VARIABLE_PARTS = [TIME, DURATION, LOOPBACK_PORT, ZONE];

const ELLIPSIS = "...";

/** Splits a line into the text that must be equal, and the names and addresses that may differ. */
function parseLine(line) {
  // The width of a column depends on the other rows of its table.
  let shape = line.trim().replace(/\s+/g, " ");
  // Only the suffix of a name is generated, so its prefix stays in the shape.
  shape = shape.replace(GENERATED_NAME, "$1-<suffix>").replace(ADDRESS, "<address>");
  for (const pattern of OTHER_VARIABLE_PARTS) shape = shape.replace(pattern, "<variable>");
  return { shape, values: line.match(NAME_OR_ADDRESS) ?? [] };
}

function parseLines(text) {
  return text
    .split("\n")
    .filter((line) => line.trim() !== "")
    .map(parseLine);
}

/** A shown line that ends in an ellipsis matches any line that begins like it. */
function lineMatches(shown, actual) {
  if (shown.shape.endsWith(ELLIPSIS)) return actual.shape.startsWith(shown.shape.slice(0, -ELLIPSIS.length));
  return actual.shape === shown.shape;
}

/** Pairs each shown line with an actual one. A line that is only an ellipsis stands for any number of lines. */
function pairInOrder(shown, actual) {
  const [first, ...rest] = shown;
  if (first === undefined) return actual.length === 0 ? [] : undefined;

  if (first.shape === ELLIPSIS) {
    for (let skipped = 0; skipped <= actual.length; skipped++) {
      const pairs = pairInOrder(rest, actual.slice(skipped));
      if (pairs) return pairs;
    }
    return undefined;
  }

  if (actual.length === 0 || !lineMatches(first, actual[0])) return undefined;
  const laterPairs = pairInOrder(rest, actual.slice(1));
  return laterPairs && [[first, actual[0]], ...laterPairs];
}

function pairInAnyOrder(shown, actual) {
  const unpaired = [...actual];
  const pairs = [];
  for (const line of shown) {
    const index = unpaired.findIndex((candidate) => lineMatches(line, candidate));
    if (index < 0) return undefined;
    pairs.push([line, ...unpaired.splice(index, 1)]);
  }
  return unpaired.length === 0 ? pairs : undefined;
}

/** If the outputs match, returns the actual name or address for each one that is shown. Otherwise returns undefined. */
export function matchOutput(shownText, actualText, { anyOrder = false } = {}) {
  const pairLines = anyOrder ? pairInAnyOrder : pairInOrder;
  const pairs = pairLines(parseLines(shownText), parseLines(actualText));
  if (pairs === undefined) return undefined;

  const actualValues = new Map();
  for (const [shown, actual] of pairs) {
    for (const [index, value] of shown.values.entries()) actualValues.set(value, actual.values[index]);
  }
  return actualValues;
}

/** Rewrites a shown command so that it uses the actual names and addresses. */
export function withActualValues(command, actualValues) {
  return command.replace(NAME_OR_ADDRESS, (value) => actualValues.get(value) ?? value);
}
