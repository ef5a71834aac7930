// Shows the page that the address names, and keeps the user's place in it.
import type { Frame, PageContent } from "../protocol.js";
import { LiveConnection } from "./connection.js";
import { draw, keepFocusClearOfHeader } from "./draw.js";
import { parts } from "./parts.js";
import { historyEntry, savedScroll, saveScroll } from "./scroll.js";

const TYPING_PAUSE_MS = 150;
/** The last page stays for this long while the next one is on its way, so that the screen does not flash. */
const LOADING_MS = 1_500;
const LOADING: PageContent = { name: "p", attributes: { class: "quiet" }, children: ["Waiting for this page…"] };

/** One visit to an address. `entry` names its place in the tab's history. */
type Visit = Readonly<{ entry: string; subject: string; filter: string }>;

const route = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));

function currentVisit(): Visit {
  const subject = ["cluster", "machine"].map((key) => route().get(key)).join("/");
  return { entry: historyEntry(), subject, filter: route().get("filter") ?? "" };
}

let wanted = currentVisit();
/** The visit whose page is on the screen, or undefined while there is none. */
let shown: Visit | undefined;
let typing: number | undefined;
let loading: number | undefined;

function scrollOnArrival(): void {
  const isNewFilter = shown?.filter !== wanted.filter;
  const isSameEntry = shown?.entry === wanted.entry;
  const saved = isSameEntry ? undefined : savedScroll(wanted.entry);
  // In every other case the user has only stepped to another page of a list, and the position stays.
  if (saved !== undefined) scrollTo(0, saved);
  else if (isNewFilter || shown?.subject !== wanted.subject) scrollTo(0, 0);
}

function show({ project, page }: Frame): void {
  if (page === undefined) return;
  clearTimeout(loading);
  document.title = `${page.title} · oakum`;
  parts.project.textContent = `project ${project}`;
  draw(wanted.subject, page.content);
  if (shown !== wanted) scrollOnArrival();
  shown = wanted;
}

const connection = new LiveConnection(show);

function rememberPlace(): void {
  if (shown) saveScroll(shown.entry);
}

function showLoading(): void {
  shown = undefined;
  draw("loading", [LOADING]);
}

function navigate(): void {
  clearTimeout(typing);
  clearTimeout(loading);
  rememberPlace();
  wanted = currentVisit();
  if (parts.filter.value !== wanted.filter) parts.filter.value = wanted.filter;
  parts.filter.hidden = route().has("machine");
  loading = setTimeout(showLoading, LOADING_MS);
  connection.open(String(route()));
}

/** The filter goes into the address at once, so that it stays with this page if a click follows. */
function filterAsTyped(): void {
  const next = new URLSearchParams([...route()].filter(([key]) => key === "cluster"));
  if (parts.filter.value) next.set("filter", parts.filter.value);
  history.replaceState(history.state, "", `#${String(next) || "fleet"}`);
  clearTimeout(typing);
  typing = setTimeout(navigate, TYPING_PAUSE_MS);
}

history.scrollRestoration = "manual";
parts.filter.addEventListener("input", filterAsTyped);
addEventListener("popstate", navigate);
addEventListener("pagehide", rememberPlace);
// A phone may discard a tab in the background without another event.
document.addEventListener("visibilitychange", rememberPlace);
keepFocusClearOfHeader();
navigate();
