import { type Context, SpanStatusCode, type Tracer, trace } from "@opentelemetry/api";
import type { AgentSpan } from "../api/index.js";
import { contextOf } from "./spans.js";

/** These bound what one agent's report can make the hub export. */
const MAX_SPANS = 1_000;
const MAX_ATTRIBUTES = 8;
const MAX_TEXT_LENGTH = 300;

let tracer: Tracer | undefined;

/** Sets the tracer for agents' spans. Its resource must name the agent, and not the hub, as the service. */
export function exportAgentSpansWith(agentTracer: Tracer): void {
  tracer = agentTracer;
}

/** Exports the spans that an agent has recorded, each within the trace that it names. */
export function exportAgentSpans(host: string, spans: readonly AgentSpan[]): void {
  let emitted = 0;

  function emit({ name, attributes, startedAt, endedAt, failed, children }: AgentSpan, parent: Context): void {
    if (tracer === undefined || trace.getSpanContext(parent) === undefined || emitted >= MAX_SPANS) return;
    emitted++;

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
