import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { printableLines } from "../../libs/base/escape.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import type { Frame } from "./browser/protocol.js";
import type { LiveFleet } from "./live-fleet.js";
import { renderPage } from "./pages/page.js";
import type { Route } from "./pages/route.js";

const LEAST_GAP_MS = 250;
/** Ages move on with no change to the fleet. */
const LONGEST_GAP_MS = 1_000;

/** Sends a page as server-sent events, again whenever it differs, until the browser leaves. */
export async function streamPage(live: LiveFleet, route: Route, response: ServerResponse): Promise<void> {
  const open = stopper();
  response.on("close", () => open.abort());
  response.writeHead(200, { "Content-Type": "text/event-stream" });
  let sent = "";
  while (!open.signal.aborted) {
    const changed = live.changes.wait(LONGEST_GAP_MS, open.signal);
    const frame: Frame = { ...(await renderPage(live, route)), project: live.project, lost: live.lost };
    const text = JSON.stringify(frame, (_, value: unknown) =>
      typeof value === "string" ? printableLines(value) : value,
    );
    // A slow reader skips pages instead of queueing them.
    if (text !== sent && !response.write(`data: ${text}\n\n`))
      await once(response, "drain", { signal: open.signal }).catch(() => undefined);
    sent = text;
    await Promise.all([changed, sleep(LEAST_GAP_MS, open.signal)]);
  }
}
