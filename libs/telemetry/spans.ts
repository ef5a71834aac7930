import {
  type Attributes,
  type Context,
  context,
  ROOT_CONTEXT,
  type SpanOptions,
  SpanStatusCode,
  TraceFlags,
  trace,
} from "@opentelemetry/api";
import { messageOf } from "../base/errors.js";

/** Costs next to nothing unless tracing was started. */
export function inSpan<T>(
  name: string,
  options: SpanOptions,
  work: () => Promise<T>,
  parent: Context = context.active(),
): Promise<T> {
  return trace.getTracer("oakum").startActiveSpan(name, options, parent, async (span) => {
    try {
      return await work();
    } catch (error) {
      span.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) });
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Starts no trace of its own. Every trace then begins with something that a user asked for, and routine work has none. */
export function inChildSpan<T>(name: string, attributes: Attributes, work: () => Promise<T>): Promise<T> {
  return trace.getActiveSpan() ? inSpan(name, { attributes }, work) : work();
}

/** The active span as a W3C traceparent, to be stored or sent. Empty outside a sampled trace. */
export function currentTrace(): string {
  const span = trace.getActiveSpan()?.spanContext();
  return span && span.traceFlags & TraceFlags.SAMPLED ? `00-${span.traceId}-${span.spanId}-01` : "";
}

export function contextOf(traceparent: string): Context {
  const [, traceId, spanId] = /^00-([0-9a-f]{32})-([0-9a-f]{16})-01$/.exec(traceparent) ?? [];
  if (!traceId || !spanId) return ROOT_CONTEXT;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: TraceFlags.SAMPLED, isRemote: true });
}

/** Runs `work` in that trace. With an empty one it leaves the trace that it is in. */
export function inTrace<T>(traceparent: string, work: () => T): T {
  return context.with(contextOf(traceparent), work);
}
