import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** Receives OTLP over HTTP. `env` points a process at it. */
export async function startCollector() {
  const spans = [];
  const server = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of (await json(request)).resourceSpans) {
      const service = resource.attributes.find(({ key }) => key === "service.name").value.stringValue;
      spans.push(...scopeSpans.flatMap((scope) => scope.spans.map((span) => ({ ...span, service, resource }))));
    }
    response.end("{}");
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
    OTEL_BSP_SCHEDULE_DELAY: "100",
  };
  return { spans, env, close: () => server.close() };
}
