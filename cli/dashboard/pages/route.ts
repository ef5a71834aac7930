/** What follows `#` in the browser: `cluster` or `machine`, `filter`, and `page.LIST` for each list. */
export type Route = URLSearchParams;

export const linkTo = (what: "cluster" | "machine", name: string): string =>
  `#${new URLSearchParams({ [what]: name })}`;

/** Keeps the items whose text has every word of the filter, in any case. */
export function filtered<T>(route: Route, items: readonly T[], textOf: (item: T) => string): readonly T[] {
  const words = route.get("filter")?.toLowerCase().match(/\S+/g);
  if (!words) return items;
  return items.filter((item) => {
    const text = textOf(item).toLowerCase();
    return words.every((word) => text.includes(word));
  });
}
