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

/** Runs `work` in a new span. This costs next to nothing unless tracing has been started. */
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

/**
 * Runs `work` in a new span only if a trace is under way. Every trace therefore begins with something that a user asked
 * for, and routine work has none.
 */
export function inChildSpan<T>(name: string, attributes: Attributes, work: () => Promise<T>): Promise<T> {
  return trace.getActiveSpan() ? inSpan(name, { attributes }, work) : work();
}

/** Returns the active span as a W3C traceparent, to be stored or sent. It is empty outside a sampled trace. */
export function currentTrace(): string {
  const span = trace.getActiveSpan()?.spanContext();
  return span && span.traceFlags & TraceFlags.SAMPLED ? `00-${span.traceId}-${span.spanId}-01` : "";
}

/** Returns the context that a traceparent names, or the root context if the text is empty or malformed. */
export function contextOf(traceparent: string): Context {
  const [, traceId, spanId] = /^00-([0-9a-f]{32})-([0-9a-f]{16})-01$/.exec(traceparent) ?? [];
  if (!traceId || !spanId) return ROOT_CONTEXT;
  return trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: TraceFlags.SAMPLED, isRemote: true });
}

/** Runs `work` in the trace that a traceparent names. With an empty traceparent, `work` runs outside any trace. */
export function inTrace<T>(traceparent: string, work: () => T): T {
  return context.with(contextOf(traceparent), work);
}
