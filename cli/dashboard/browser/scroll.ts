// The browser restores a scroll position before the page has arrived, when there is nothing to scroll. So it is done
// here.
// Positions are counted from the end of the header, which is taller while it shows trouble.
import { parts } from "./parts.js";

/** Names the present entry of the tab's history. The name outlasts a reload. */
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

export function savedScroll(entry: string): number | undefined {
  try {
    const saved = sessionStorage.getItem(entry);
    return saved === null ? undefined : Number(saved) + parts.header.offsetHeight;
  } catch {
    return undefined;
  }
}
