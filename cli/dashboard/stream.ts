import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { printableLines } from "../../libs/base/escape.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import type { LiveFleet } from "./live-fleet.js";
import { renderPage } from "./pages/page.js";
import type { Route } from "./pages/route.js";
import type { Frame } from "./protocol.js";

const MIN_GAP_MS = 250;
/**
 * Frames are sent even if nothing changes, because ages move on and the browser takes silence for a frozen dashboard.
 */
const MAX_GAP_MS = 1_000;

const encode = (value: unknown): string =>
  JSON.stringify(value, (_, each: unknown) => (typeof each === "string" ? printableLines(each) : each));

/** Sends frames as server-sent events until the browser leaves. A frame includes the page whenever that has changed. */
export async function streamPage(live: LiveFleet, route: Route, response: ServerResponse): Promise<void> {
  const open = stopper();
  response.on("close", () => open.abort());
  response.writeHead(200, { "Content-Type": "text/event-stream" });
  let sentPage = "";
  while (!open.signal.aborted) {
    const changed = live.changes.wait(MAX_GAP_MS, open.signal);
    // These are read before the page is rendered, so that a page is never called fresher than its data.
    const { project, lost, confirmedAtMs } = live;
    const page = await renderPage(live, route);
    const pageText = JSON.stringify(page);
    const frame: Frame = { project, lost, ageMs: Date.now() - confirmedAtMs, ...(pageText !== sentPage && { page }) };
    sentPage = pageText;
    const hasRoom = response.write(`data: ${encode(frame)}\n\n`);
    // A slow reader skips pages instead of queueing them.
    if (!hasRoom) await once(response, "drain", { signal: open.signal }).catch(() => undefined);
    await Promise.all([changed, sleep(MIN_GAP_MS, open.signal)]);
  }
}
