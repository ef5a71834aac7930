import { deepEqual } from "fast-equals";
import type { Answer, Assignment, AttachRequest, AttachResponse, Report, Welcome } from "../../../../libs/api/index.js";
import { Question } from "../../../../libs/api/index.js";
import { Wakeup } from "../../../../libs/base/waiting.js";
import type { Send } from "../../../../libs/rpc/handlers.js";

/** One agent's open stream. */
export class Session {
  readonly hostUid: string;
  readonly runId: string;
  report: Report | undefined;
  /** The assignment that the agent would be sent, if oakum were not paused after a restore. */
  withheld: Assignment | undefined;
  #assignment: Assignment | undefined;
  readonly #send: Send<AttachResponse>;
  readonly #ending: AbortController;
  readonly #answered = new Wakeup();
  readonly #answers = new Map<number, Answer | undefined>();
  #nextQuestionId = 1;

  constructor(hostUid: string, runId: string, send: Send<AttachResponse>, ending: AbortController) {
    this.hostUid = hostUid;
    this.runId = runId;
    this.#send = send;
    this.#ending = ending;
    ending.signal.addEventListener("abort", () => this.#answered.wake());
  }

  /** Ends the stream from the hub's side. */
  close(): void {
    this.#ending.abort();
  }

  /**
   * Sends an assignment if it has changed. It does not wait, so an agent that has stopped reading cannot block a
   * worker.
   */
  assign(assignment: Assignment, traceparent: string): void {
    if (deepEqual(assignment, this.#assignment)) return;
    this.#assignment = assignment;
    void this.#send({ message: { $case: "assignment", value: assignment }, traceparent });
  }

  welcome(value: Welcome): void {
    void this.#send({ message: { $case: "welcome", value }, traceparent: "" });
  }

  receive({ message }: AttachRequest): void {
    if (message?.$case === "report") this.report = { ...message.value, spans: [] };
    if (message?.$case === "answer" && this.#answers.has(message.value.id)) {
      this.#answers.set(message.value.id, message.value);
      this.#answered.wake();
    }
  }

  /** Asks the agent a question. Returns undefined if the signal aborts or the stream ends before the answer. */
  async ask(question: Partial<Question>, signal: AbortSignal): Promise<Answer | undefined> {
    const id = this.#nextQuestionId++;
    this.#answers.set(id, undefined);
    void this.#send({
      message: { $case: "question", value: Question.fromPartial({ ...question, id }) },
      traceparent: "",
    });
    while (this.#answers.get(id) === undefined && !signal.aborted && !this.#ending.signal.aborted)
      await this.#answered.wait(Number.POSITIVE_INFINITY, signal);
    const answer = this.#answers.get(id);
    this.#answers.delete(id);
    return answer;
  }
}
