import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import type { Span } from "./stack.js";

function spansIn({ resourceSpans }): Span[] {
  return resourceSpans.flatMap(({ resource, scopeSpans }) => {
    const service = resource.attributes.find(({ key }) => key === "service.name").value.stringValue;
    return scopeSpans.flatMap(({ spans }) => spans.map(({ traceId, name }) => ({ traceId, name, service })));
  });
}

/** Stands in for the collector. It reads OTLP over HTTP as JSON only, which `settings` make a sender use. */
export async function startSpanReceiver(port) {
  const spans: Span[] = [];
  const server = createServer(async (request, response) => {
    if (request.url !== "/v1/traces") return response.writeHead(404).end();
    // A sender that is killed leaves half a request.
    const body = await json(request).catch(() => undefined);
    if (body) spans.push(...spansIn(body));
    response.writeHead(body ? 200 : 400).end("{}");
  }).listen(port, "127.0.0.1");
  await once(server, "listening");
  return {
    spans,
    settings: { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", OTEL_BSP_SCHEDULE_DELAY: "500" },
    stop: () => server.close().closeAllConnections(),
  };
}
