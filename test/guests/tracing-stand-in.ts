// Stands in for the OpenTelemetry collector and for Jaeger in the Compose stack, because neither Debian nor conda-forge
// has them. As the collector it passes requests on. As Jaeger it keeps spans, and lists them as Jaeger's API does.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";

const OTLP_PORT = 4318;
const HEALTH_PORT = 13133;
const JAEGER_PORT = 16686;

/** Returns the content of every field of a protobuf message that has this number. */
function fields(message, wantedNumber) {
  const reader = new BinaryReader(message);
  const found = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === wantedNumber && type === WireType.LengthDelimited) found.push(Buffer.from(reader.bytes()));
    else reader.skip(type);
  }
  return found;
}

/** The field numbers of OTLP's messages. */
const FIELD = {
  resourceSpans: 1,
  resource: 1,
  attributes: 1,
  key: 1,
  value: 2,
  stringValue: 1,
  scopeSpans: 2,
  spans: 2,
  traceId: 1,
  name: 5,
};

function serviceOf(resource) {
  const attribute = fields(resource, FIELD.attributes).find((each) => `${fields(each, FIELD.key)}` === "service.name");
  const [value] = fields(attribute, FIELD.value);
  return `${fields(value, FIELD.stringValue)}`;
}

/** Returns the spans of an export. */
function spansOf(request) {
  return fields(request, FIELD.resourceSpans).flatMap((batch) => {
    const service = serviceOf(fields(batch, FIELD.resource)[0]);
    const spans = fields(batch, FIELD.scopeSpans).flatMap((scope) => fields(scope, FIELD.spans));
    return spans.map((span) => ({
      service,
      traceId: fields(span, FIELD.traceId)[0].toString("hex"),
      name: `${fields(span, FIELD.name)}`,
    }));
  });
}

function tracesOf(spans) {
  const traces = new Map();
  for (const { traceId, name, service } of spans) {
    const trace = traces.get(traceId) ?? { traceID: traceId, spans: [], processes: {} };
    trace.spans.push({ operationName: name, processID: service });
    trace.processes[service] = { serviceName: service };
    traces.set(traceId, trace);
  }
  return [...traces.values()];
}

/** Answers each request with what `handle` resolves to. */
function serve(port, handle) {
  createServer((request, response) => {
    handle(request).then(
      (body) => response.end(body),
      (error) => response.writeHead(500).end(String(error)),
    );
  }).listen(port);
}

function runCollector() {
  serve(HEALTH_PORT, async () => "");
  serve(OTLP_PORT, async (request) => {
    await fetch(`http://jaeger:${OTLP_PORT}${request.url}`, { method: "POST", body: await buffer(request) });
  });
}

function runJaeger() {
  const spans = [];
  serve(OTLP_PORT, async (request) => {
    spans.push(...spansOf(await buffer(request)));
  });
  serve(JAEGER_PORT, async ({ url }) => {
    const services = [...new Set(spans.map(({ service }) => service))];
    return JSON.stringify({ data: url === "/api/services" ? services : tracesOf(spans) });
  });
}

process.on("SIGTERM", () => process.exit());
// Of the two, docker-compose.yml gives only Jaeger this variable.
if (process.env.JAEGER_LISTEN_HOST) runJaeger();
else runCollector();
