import type { AgentSpan, Report } from "../../../libs/api/index.js";
import { newSpan, recordInto } from "../../../libs/base/recorder.js";

/** A step that fails for days must not add to one trace for days. */
const TRACE_LASTS_MS = 1_800_000;
const MAX_UNSENT_PASSES = 20;

/** Records the passes that work towards a traced assignment. */
export class Traces {
  #traceparent = "";
  #endsAtMs = 0;
  #unsent: AgentSpan[] = [];

  /** An untraced assignment that only adds to the same state, such as a permit, ends no trace. */
  begin(traceparent: string, isSameState: boolean): void {
    if (traceparent === "" && isSameState) return;
    this.#traceparent = traceparent;
    this.#endsAtMs = performance.now() + TRACE_LASTS_MS;
  }

  /** A pass that only looked is not kept. */
  async record<T extends { acted: boolean }>(name: string, pass: () => Promise<T>): Promise<T> {
    if (performance.now() > this.#endsAtMs) this.#traceparent = "";
    if (this.#traceparent === "") return pass();
    const span = newSpan(name, {}, this.#traceparent);
    const result = await recordInto(span, pass);
    if (result.acted) this.#unsent = [...this.#unsent, span].slice(-MAX_UNSENT_PASSES);
    return result;
  }

  take(isReached: boolean): Pick<Report, "traceparent" | "spans"> {
    const taken = { traceparent: this.#traceparent, spans: this.#unsent.splice(0) };
    if (isReached) this.#traceparent = "";
    return taken;
  }
}
