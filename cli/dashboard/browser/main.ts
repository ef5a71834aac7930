import { browser, type DomElement, type LiveStream } from "./dom.js";
import { patchChildren } from "./patch.js";
import type { Frame } from "./protocol.js";

const { document, location } = browser;
const TYPING_PAUSE_MS = 150;
const STALE = "What you see may be out of date.";

function part(id: string): DomElement {
  const element = document.getElementById(id);
  if (element === null) throw new Error(`the page has no #${id}`);
  return element;
}

const route = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));

function showConnection(trouble: string): void {
  document.body.setAttribute("data-connection", trouble ? "lost" : "live");
  patchChildren(part("connection"), [trouble ? "Not live" : "Live"]);
  patchChildren(part("trouble"), [trouble]);
  part("trouble").hidden = trouble === "";
}

function show({ title, project, lost, content }: Frame): void {
  document.title = `${title} · oakum`;
  patchChildren(part("project"), [`project ${project}`]);
  patchChildren(part("page"), content);
  showConnection(lost && `Lost the connection to oakum, and trying again. ${STALE} The cause: ${lost}`);
}

let stream: LiveStream | undefined;

function listen(): void {
  stream?.close();
  // A browser opens only six connections to one address, so tabs in the background give theirs up.
  if (document.hidden) return;
  const opened = new browser.EventSource(`live?${route()}`);
  opened.addEventListener("message", ({ data }) => show(JSON.parse(data) as Frame));
  opened.addEventListener("error", () => {
    const cause =
      opened.readyState === opened.CLOSED ? "This address is no longer valid." : "The dashboard has stopped.";
    showConnection(`${cause} ${STALE} Open the address that a running “oakum dashboard” has printed.`);
  });
  stream = opened;
}

let shownSubject = "";

function navigate(): void {
  const subject = ["cluster", "machine"].map((key) => route().get(key)).join("/");
  if (subject !== shownSubject) browser.scrollTo(0, 0);
  shownSubject = subject;
  if (typing === undefined) part("filter").value = route().get("filter") ?? "";
  part("filter").hidden = route().has("machine");
  listen();
}

let typing: ReturnType<typeof setTimeout> | undefined;

function applyFilter(): void {
  typing = undefined;
  const next = new URLSearchParams([...route()].filter(([key]) => key === "cluster"));
  if (part("filter").value) next.set("filter", part("filter").value);
  location.replace(`#${next}`);
}

part("filter").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilter, TYPING_PAUSE_MS);
});
browser.addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", listen);
navigate();
