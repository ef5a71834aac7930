// Small builders for the tree of elements that is sent to the browser.
import type { Health } from "../../../libs/api/conditions.js";
import type { PageContent, Tag } from "../protocol.js";

/** Anything that can go in an element. False, undefined and empty text render as nothing. */
export type Child = PageContent | false | undefined | readonly Child[];

export function flatten(child: Child): PageContent[] {
  if (!child) return [];
  return typeof child === "string" || "name" in child ? [child] : child.flatMap(flatten);
}

/** `selector` is an element's name and its classes, as in `span.badge.ready`. */
export function tag(selector: string, ...children: Child[]): Tag {
  const [name = "", ...classes] = selector.split(".");
  return { name, attributes: classes.length > 0 ? { class: classes.join(" ") } : {}, children: flatten(children) };
}

export const withAttributes = (attributes: Tag["attributes"], element: Tag): Tag => ({
  ...element,
  attributes: { ...element.attributes, ...attributes },
});

export const keyed = (key: string, element: Tag): Tag => ({ ...element, key });

/** A link is keyed by its address, so that an update never turns it into one that leads elsewhere. */
export const link = (href: string, ...label: Child[]): Tag => keyed(href, withAttributes({ href }, tag("a", label)));

export const badge = (tone: Health | "simulated", label: string): Tag => tag(`span.badge.${tone}`, label);
export const quiet = (text: string): Child => text && tag("span.quiet.text", text);
export const spaced = (...children: Child[]): Child => flatten(children).map((each, index) => [index > 0 && " ", each]);

/** Shows what a user can do. Commands between backticks, as the command line writes them, become code. */
export function advice(label: string, text: string): Child {
  const pieces = text.split("`").map((piece, index) => (index % 2 === 1 ? tag("code", piece) : piece));
  return text && tag("p.advice.text", tag("b", `${label}: `), pieces);
}

export function section(title: string, ...children: Child[]): Tag {
  return keyed(title, withAttributes({ "aria-label": title }, tag("section", tag("h2", title), children)));
}

export function progress(tone: Health, done: number, total: number, label: string): Tag {
  const bar = { value: String(done), max: String(total || 1), "aria-label": `${done} of ${total} ${label}` };
  return tag("span.progress", withAttributes(bar, tag(`progress.${tone}`)), `${done}/${total} ${label}`);
}

/** Builds a section of names and values. Pairs with an empty value are left out. */
export function facts(title: string, pairs: readonly (readonly [string, Child])[]): Child {
  const items = pairs.flatMap(([name, value]) =>
    value ? [keyed(`name ${name}`, tag("dt.text", name)), keyed(`value ${name}`, tag("dd.text", value))] : [],
  );
  return items.length > 0 && section(title, tag("dl", items));
}
