import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

function spansOf({ resource, scopeSpans }) {
  const service = resource.attributes.find(({ key }) => key === "service.name").value.stringValue;
  return scopeSpans.flatMap((scope) => scope.spans).map((span) => ({ ...span, service, resource }));
}

/**
 * Starts a collector of traces, which understands only OTLP as JSON over HTTP. `settings` are the variables that make a
 * sender use that format, and `env` also has the collector's address.
 */
export async function startCollector(port = 0) {
  const spans = [];
  const server = createServer(async (request, response) => {
    if (request.url !== "/v1/traces") return response.writeHead(404).end();
    // A sender that is killed leaves half a request.
    const body = await json(request).catch(() => undefined);
    spans.push(...(body?.resourceSpans ?? []).flatMap(spansOf));
    response.writeHead(body ? 200 : 400).end("{}");
  }).listen(port, "127.0.0.1");
  await once(server, "listening");

  const settings = { OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", OTEL_BSP_SCHEDULE_DELAY: "200" };
  const env = { ...settings, OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}` };
  return { spans, settings, env, close: () => server.close().closeAllConnections() };
}
