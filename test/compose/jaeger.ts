import assert from "node:assert/strict";
import type { Span } from "./stack.js";

/** Resolves to the spans of the last hour, through the API that Jaeger's own pages use. */
export async function spansInJaeger(address): Promise<Span[]> {
  async function get(path) {
    const response = await fetch(`http://${address}/api/${path}`, { signal: AbortSignal.timeout(30_000) });
    if (!response.ok) assert.fail(`Jaeger answered ${response.status}: ${await response.text()}`);
    return (await response.json()).data ?? [];
  }

  const start = String((Date.now() - 3_600_000) * 1_000);
  // A trace is listed under each service that has a part in it.
  const traces = new Map();
  for (const service of (await get("services")).filter((name) => !name.startsWith("jaeger"))) {
    for (const trace of await get(`traces?${new URLSearchParams({ service, start, limit: "10000" })}`)) {
      traces.set(trace.traceID, trace);
    }
  }

  return [...traces.values()].flatMap(({ traceID, spans, processes }) =>
    spans.map(({ operationName, processID }) => ({
      traceId: traceID.padStart(32, "0"),
      name: operationName,
      service: processes[processID].serviceName,
    })),
  );
}
