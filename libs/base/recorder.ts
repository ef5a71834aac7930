// An agent reaches only the hub, so it notes its spans as plain data, and the hub exports them.
import { AsyncLocalStorage } from "node:async_hooks";

/** This has the shape of the API's `AgentSpan`, as which it is sent. */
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

/** Fills `span` in with the work's time and its children. Errors' texts are left out, as they can quote a Secret. */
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

/** A timer that the work has set can run after the span has ended. */
function openSpan(): RecordedSpan | undefined {
  const span = active.getStore();
  return span?.endedAt ? undefined : span;
}

/** Outside a recording, it only runs the work. */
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
