import { type Child, keyed, link, tag } from "./elements.js";
import type { Route } from "./route.js";

export type Paged<T> = Readonly<{ shown: readonly T[]; pager: Child }>;

/** Cuts one page out of a list, so that what the browser gets does not grow with the fleet. */
export function paged<T>(route: Route, list: string, items: readonly T[], size: number): Paged<T> {
  const key = `page.${list}`;
  const last = Math.ceil(items.length / size);
  if (last <= 1) return { shown: items, pager: undefined };
  const requested = Math.trunc(Number(route.get(key))) || 1;
  const page = Math.min(last, Math.max(1, requested));
  const shown = items.slice((page - 1) * size, page * size);
  const step = (to: number, label: string): Child => {
    const href = `#${new URLSearchParams({ ...Object.fromEntries(route), [key]: String(to) })}`;
    // The key is the label, so that the focus stays on Next from page to page.
    return to >= 1 && to <= last ? keyed(label, link(href, label)) : tag("span", label);
  };
  const range = `${(page - 1) * size + 1}–${(page - 1) * size + shown.length} of ${items.length}`;
  return { shown, pager: tag("p.pager", tag("span", range), step(page - 1, "Previous"), step(page + 1, "Next")) };
}
