/** What follows `#` in the browser: `cluster` or `machine`, `filter`, and `page.LIST` for each list. */
export type Route = URLSearchParams;
type PageAddress = Readonly<Partial<Record<"cluster" | "machine" | "filter", string>>>;

/** A bare `#` would make the browser scroll to the top before the page has noted its place. */
export const FLEET = "#fleet";

export const linkTo = (address: PageAddress): string => `#${new URLSearchParams(address)}`;

export const linkToGroup = (cluster: string, group: string): string => linkTo({ cluster, filter: `group=${group}` });

export function linkWithoutFilter(route: Route): string {
  const cluster = route.get("cluster");
  return cluster === null ? FLEET : linkTo({ cluster });
}
