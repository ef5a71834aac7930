import type { Content, Tag } from "../browser/protocol.js";

/** False, undefined and empty text leave nothing. */
export type Child = Content | false | undefined | readonly Child[];
export type Tone = "ready" | "working" | "resting" | "failing";

export function flatten(child: Child): Content[] {
  if (!child) return [];
  return typeof child === "string" || "name" in child ? [child] : child.flatMap(flatten);
}

/** `selector` is an element's name and its classes, as in `span.badge.ready`. */
export function tag(selector: string, ...children: Child[]): Tag {
  const [name = "", ...classes] = selector.split(".");
  return { name, attributes: classes.length > 0 ? { class: classes.join(" ") } : {}, children: flatten(children) };
}

const having = (attributes: Tag["attributes"], element: Tag): Tag => ({
  ...element,
  attributes: { ...element.attributes, ...attributes },
});

export const link = (href: string, label: string): Tag => having({ href }, tag("a", label));
export const badge = (tone: Tone | "simulated", label: string): Tag => tag(`span.badge.${tone}`, label);
export const quiet = (text: string): Child => text && tag("span.quiet.text", text);
export const spaced = (...children: Child[]): Child => flatten(children).map((each, index) => [index > 0 && " ", each]);
export const row = (selector: string, ...cells: Child[]): Tag =>
  tag(
    selector,
    cells.map((cell) => tag("td", cell)),
  );
export const wideRow = (columns: number, child: Child): Child =>
  child && tag("tr", having({ colspan: String(columns) }, tag("td", child)));

export function section(title: string, ...children: Child[]): Tag {
  return having({ "aria-label": title }, tag("section", tag("h2", title), children));
}

export function table(headings: readonly string[], rows: Child): Tag {
  const head = headings.map((heading) => tag("th", heading));
  return tag("table", tag("thead", tag("tr", head)), tag("tbody", rows));
}

export function progress(tone: Tone, done: number, total: number): Child {
  const bar = { value: String(done), max: String(total || 1), "aria-label": `${done} of ${total}` };
  return [having(bar, tag(`progress.${tone}`)), `${done}/${total}`];
}

/** A section of names and values, without the empty values. */
export function facts(title: string, pairs: readonly (readonly [string, Child])[]): Child {
  const items = pairs.flatMap(([name, value]) => (value ? [tag("dt.text", name), tag("dd.text", value)] : []));
  return items.length > 0 && section(title, tag("dl", items));
}
