import { type ComponentChild, Fragment, h, render } from "preact";
import type { PageContent } from "../protocol.js";
import { parts } from "./parts.js";

function nodeOf(content: PageContent): ComponentChild {
  if (typeof content === "string") return content;
  return h(content.name, { ...content.attributes, key: content.key }, content.children.map(nodeOf));
}

function isInView(element: Element): boolean {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > parts.header.offsetHeight && top < innerHeight;
}

const sectionOf = (link: Element): string | null | undefined => link.closest("section")?.getAttribute("aria-label");

/** Finds the link that now leads where `old` did, preferring one in the same section. */
function successorOf(old: HTMLAnchorElement, section: ReturnType<typeof sectionOf>): HTMLAnchorElement | undefined {
  if (old.isConnected) return old;
  const alike = [...parts.page.querySelectorAll("a")].filter(({ href }) => href === old.href);
  return alike.find((link) => sectionOf(link) === section) ?? alike[0];
}

/** Runs `update`, and then puts the focus back on the focused link, and scrolls to it if it was in view before. */
function keepingFocus(update: () => void): void {
  const focused = document.activeElement;
  if (!(focused instanceof HTMLAnchorElement) || !parts.page.contains(focused)) {
    update();
    return;
  }
  const section = sectionOf(focused);
  const wasFollowed = focused.matches(":focus-visible") && isInView(focused);
  const topBefore = focused.getBoundingClientRect().top;
  update();
  // Preact keeps the element, but some browsers drop the focus when it moves, and a link can move to another parent.
  const link = successorOf(focused, section);
  link?.focus({ preventScroll: true });
  if (wasFollowed && link?.getBoundingClientRect().top !== topBefore) link?.scrollIntoView({ block: "nearest" });
}

let drawnSubject: string | undefined;

/** Draws a page, changing only what differs. Pages about different subjects share no element. */
export function draw(subject: string, content: readonly PageContent[]): void {
  const update = (): void => render(h(Fragment, { key: subject }, content.map(nodeOf)), parts.page);
  if (subject === drawnSubject) keepingFocus(update);
  else update();
  drawnSubject = subject;
}

/** Makes the browser scroll a focused element to below the header, whose height varies. */
export function keepFocusClearOfHeader(): void {
  const observer = new ResizeObserver(() => {
    document.documentElement.style.scrollPaddingTop = `${parts.header.offsetHeight + 8}px`;
  });
  observer.observe(parts.header);
}
