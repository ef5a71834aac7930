// An agent reaches only the hub, so it records its spans as plain data, and the hub exports them.
import { AsyncLocalStorage } from "node:async_hooks";

/** A span as plain data. It has the shape of the API's `AgentSpan`, and is sent as one. */
export type RecordedSpan = {
  name: string;
  attributes: Record<string, string>;
  traceparent: string;
  startedAt: Date | undefined;
  endedAt: Date | undefined;
  failed: boolean;
  children: RecordedSpan[];
};

const MAX_CHILDREN = 200;

const active = new AsyncLocalStorage<RecordedSpan>();

export function newSpan(name: string, attributes: Record<string, string>, traceparent: string): RecordedSpan {
  return { name, attributes, traceparent, startedAt: new Date(), endedAt: undefined, failed: false, children: [] };
}

/**
 * Runs `work`, and fills `span` in with its end, its outcome and its children. The text of an error is left out,
 * because it can quote a Secret.
 */
export async function recordInto<T>(span: RecordedSpan, work: () => Promise<T>): Promise<T> {
  try {
    return await active.run(span, work);
  } catch (error) {
    span.failed = true;
    throw error;
  } finally {
    span.endedAt = new Date();
  }
}

/** Returns the active span unless it has ended, as it has when a timer that its work set fires late. */
function openSpan(): RecordedSpan | undefined {
  const span = active.getStore();
  return span?.endedAt ? undefined : span;
}

/** Runs `work` as a child of the span that is being recorded. Outside a recording, it only runs the work. */
export function recorded<T>(name: string, attributes: Record<string, string>, work: () => Promise<T>): Promise<T> {
  const parent = openSpan();
  if (parent === undefined || parent.children.length >= MAX_CHILDREN) return work();
  const span = newSpan(name, attributes, parent.traceparent);
  parent.children.push(span);
  return recordInto(span, work);
}

export function recordedTraceId(): string | undefined {
  return openSpan()?.traceparent.split("-")[1];
}
