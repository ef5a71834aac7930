import { type Context, SpanStatusCode, type Tracer, trace } from "@opentelemetry/api";
import type { AgentSpan } from "../api/index.js";
import { contextOf } from "./spans.js";

/** These bound what one agent's report can make the hub export. */
const MAX_SPANS = 1_000;
const MAX_ATTRIBUTES = 8;
const MAX_TEXT_LENGTH = 300;

let tracer: Tracer | undefined;

/** The tracer's resource names the agent as the service. */
export function exportAgentSpansWith(agents: Tracer): void {
  tracer = agents;
}

export function exportAgentSpans(host: string, spans: readonly AgentSpan[]): void {
  let left = MAX_SPANS;
  function emit({ name, attributes, startedAt, endedAt, failed, children }: AgentSpan, parent: Context): void {
    if (tracer === undefined || trace.getSpanContext(parent) === undefined || left-- <= 0) return;
    const span = tracer.startSpan(name.slice(0, MAX_TEXT_LENGTH), { startTime: startedAt }, parent);
    for (const [key, value] of Object.entries(attributes).slice(0, MAX_ATTRIBUTES))
      span.setAttribute(key.slice(0, MAX_TEXT_LENGTH), value.slice(0, MAX_TEXT_LENGTH));
    span.setAttribute("oakum.host", host);
    if (failed) span.setStatus({ code: SpanStatusCode.ERROR });
    for (const child of children) emit(child, trace.setSpan(parent, span));
    span.end(endedAt);
  }
  for (const span of spans) emit(span, contextOf(span.traceparent));
}
