import { isDeepStrictEqual } from "node:util";
import type { Assignment, AttachRequest, AttachResponse, Change, DoneChange, Report } from "../../../libs/api/index.js";
import { Wakeup } from "../../../libs/base/waiting.js";
import type { Send } from "../../../libs/rpc/handlers.js";

const MOST_UNRECORDED_CHANGES = 1_000;

/** One agent's open stream. */
export class Session {
  readonly hostUid: string;
  /** Changes that the agent has made and that are not yet in the events. */
  readonly unrecorded: DoneChange[] = [];
  /** Ends the stream from the hub's side. */
  readonly close: () => void;
  report: Report | undefined;
  assignment: Assignment | undefined;
  readonly #send: Send<AttachResponse>;
  readonly #answered = new Wakeup();
  readonly #previews = new Map<number, Change[] | undefined>();
  #nextPreviewId = 1;

  constructor(hostUid: string, send: Send<AttachResponse>, close: () => void) {
    this.hostUid = hostUid;
    this.#send = send;
    this.close = close;
  }

  /** Does not wait for delivery: an agent that has stopped reading must not hold a worker. */
  assign(assignment: Assignment): void {
    if (isDeepStrictEqual(assignment, this.assignment)) return;
    this.assignment = assignment;
    void this.#send({ message: { $case: "assignment", value: assignment } });
  }

  receive({ message }: AttachRequest): void {
    if (message?.$case === "report") {
      this.report = message.value;
      this.unrecorded.push(...message.value.done.slice(0, MOST_UNRECORDED_CHANGES - this.unrecorded.length));
    }
    if (message?.$case === "preview" && this.#previews.has(message.value.id)) {
      this.#previews.set(message.value.id, message.value.changes);
      this.#answered.wake();
    }
  }

  /** What the agent would do, or undefined if the signal aborts first. */
  async preview(assignment: Assignment, signal: AbortSignal): Promise<Change[] | undefined> {
    const id = this.#nextPreviewId++;
    this.#previews.set(id, undefined);
    void this.#send({ message: { $case: "preview", value: { id, assignment } } });
    while (this.#previews.get(id) === undefined && !signal.aborted)
      await this.#answered.wait(Number.POSITIVE_INFINITY, signal);
    const changes = this.#previews.get(id);
    this.#previews.delete(id);
    return changes;
  }
}
