// Saves and restores the scroll position of each history entry. The browser cannot do this itself, because it tries
// before the page's content has arrived, when there is nothing to scroll.
// Positions are measured from the bottom of the header, which is taller while it shows a connection problem.
import { parts } from "./parts.js";

/** Returns the key of the tab's current history entry, and assigns one if it has none. The key survives a reload. */
export function historyEntry(): string {
  if (typeof history.state !== "string") history.replaceState(`scroll-${Math.random()}`, "");
  return String(history.state);
}

export function saveScroll(entry: string): void {
  try {
    sessionStorage.setItem(entry, String(scrollY - parts.header.offsetHeight));
  } catch {
    // The browser's settings forbid storage, so pages open at the top.
  }
}

/** Returns the position that was saved for a history entry, or undefined if there is none or storage is forbidden. */
export function savedScroll(entry: string): number | undefined {
  try {
    const saved = sessionStorage.getItem(entry);
    return saved === null ? undefined : Number(saved) + parts.header.offsetHeight;
  } catch {
    return undefined;
  }
}
