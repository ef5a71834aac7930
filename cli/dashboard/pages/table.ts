// On a narrow screen a row becomes a block: its cells flow like words, and the last cell has a line of its own.
import type { Tag } from "../protocol.js";
import { type Child, keyed, tag, withAttributes } from "./elements.js";

export function table(headings: readonly string[], rows: Child): Tag {
  const head = headings.map((heading) => tag("th", heading));
  return tag("table", tag("thead", tag("tr", head)), tag("tbody", rows));
}

/** `key` names what the row is about, and is unique in its table. */
export function row(key: string, cells: readonly Child[], selector = "tr"): Tag {
  const children = cells.map((cell) => tag("td", cell));
  return keyed(key, tag(selector, children));
}

export function wideRow(key: string, columns: number, child: Child): Child {
  return child && keyed(key, tag("tr", withAttributes({ colspan: String(columns) }, tag("td", child))));
}

/** Shows a value with a label that is visible only on a narrow screen, where the table's headings are hidden. */
export function labelled(label: string, value: string | undefined): Child {
  return value && withAttributes({ "data-label": label }, tag("span", value));
}
