import { browser, type DomElement, type DomNode } from "./dom.js";
import type { Content, Tag } from "./protocol.js";

function patchElement(element: DomElement, { attributes, children }: Tag): void {
  for (const name of element.getAttributeNames()) if (!Object.hasOwn(attributes, name)) element.removeAttribute(name);
  for (const [name, value] of Object.entries(attributes))
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  patchChildren(element, children);
}

function patched(node: DomNode | undefined, wanted: Content): DomNode {
  if (typeof wanted === "string") {
    if (node?.nodeName !== "#text") return browser.document.createTextNode(wanted);
    if (node.textContent !== wanted) node.textContent = wanted;
    return node;
  }
  const fits = node?.nodeName.toLowerCase() === wanted.name;
  const element = fits ? (node as DomElement) : browser.document.createElement(wanted.name);
  patchElement(element, wanted);
  return element;
}

/** Touches only what differs, so that an update keeps the focus, the selection and the scroll position. */
export function patchChildren(parent: DomElement, wanted: readonly Content[]): void {
  const present = [...parent.childNodes];
  for (const [index, content] of wanted.entries()) {
    const before = present[index];
    const after = patched(before, content);
    if (before === undefined) parent.append(after);
    else if (after !== before) before.replaceWith(after);
  }
  for (const extra of present.slice(wanted.length)) extra.remove();
}
