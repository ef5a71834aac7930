import type { AgentSpan, Report } from "../../../libs/api/index.js";
import { newSpan, recordInto } from "../../../libs/base/recorder.js";

/** A step that fails for days must not add to one trace for days. */
const MAX_TRACE_MS = 1_800_000;
const MAX_UNSENT_PASSES = 20;

/** Records the passes that work towards a traced assignment. */
export class Traces {
  #traceparent = "";
  #endsAtMs = 0;
  #unsent: AgentSpan[] = [];

  /**
   * Starts the trace of a new assignment. An untraced one for the same state, such as a permit, keeps the current
   * trace.
   */
  begin(traceparent: string, isSameState: boolean): void {
    if (traceparent === "" && isSameState) return;
    this.#traceparent = traceparent;
    this.#endsAtMs = performance.now() + MAX_TRACE_MS;
  }

  /** Runs a pass, and keeps its span if it took any step. */
  async record<T extends { acted: boolean }>(name: string, pass: () => Promise<T>): Promise<T> {
    if (performance.now() > this.#endsAtMs) this.#traceparent = "";
    if (this.#traceparent === "") return pass();
    const span = newSpan(name, {}, this.#traceparent);
    const result = await recordInto(span, pass);
    if (result.acted) this.#unsent = [...this.#unsent, span].slice(-MAX_UNSENT_PASSES);
    return result;
  }

  /** Returns the spans for the next report. The trace ends once the host has reached its assignment. */
  take(isReached: boolean): Pick<Report, "traceparent" | "spans"> {
    const taken = { traceparent: this.#traceparent, spans: this.#unsent.splice(0) };
    if (isReached) this.#traceparent = "";
    return taken;
  }
}
