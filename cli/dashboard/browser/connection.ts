import { type Frame, SILENCE_MS } from "../protocol.js";
import { parts } from "./parts.js";

/** A stream that has just been opened gets this long to answer before the page raises the alarm. */
const CONNECTING_MS = 4_000;
const UNLOADING_MS = 1_000;
const RESTART = "Open the address that a running “oakum dashboard” has printed.";

function describeAge(ageMs: number): string {
  const seconds = Math.floor(ageMs / 1000);
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

/** Screen readers announce every write to a live region, even of the same text. */
function setText(element: HTMLElement, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Keeps the live stream open, and shows its state in the header. Times come from `Date.now`, which keeps running while
 * a device sleeps.
 */
export class LiveConnection {
  readonly #onFrame: (frame: Frame) => void;
  #stream: EventSource | undefined;
  #query = "";
  #openedAtMs = 0;
  #receivedAtMs = 0;
  /** When the page was loaded, or came back to the foreground. */
  #wokeAtMs = Date.now();
  #confirmedAtMs: number | undefined;
  /** What is known to be wrong, or an empty string. */
  #fault = "";

  constructor(onFrame: (frame: Frame) => void) {
    this.#onFrame = onFrame;
    setInterval(() => this.#check(), 1_000);
    document.addEventListener("visibilitychange", () => {
      this.#wokeAtMs = Date.now();
      this.open(this.#query);
      this.#show();
    });
  }

  /** Opens a stream for the page that `query` names, in place of the previous stream. */
  open(query: string): void {
    this.#stream?.close();
    this.#query = query;
    this.#openedAtMs = Date.now();
    // A browser opens only six connections to one address, so tabs in the background give theirs up.
    if (document.hidden) return;
    const stream = new EventSource(`live?${query}`);
    stream.addEventListener("message", ({ data }) => this.#receive(JSON.parse(data) as Frame));
    // A reload breaks the stream too, and the page must not raise the alarm in its last moments.
    stream.addEventListener("error", () => setTimeout(() => this.#noteBreak(stream), UNLOADING_MS));
    this.#stream = stream;
  }

  #receive(frame: Frame): void {
    this.#onFrame(frame);
    this.#receivedAtMs = Date.now();
    this.#confirmedAtMs = this.#receivedAtMs - frame.ageMs;
    this.#fault = frame.lost && `Lost the connection to oakum, and trying again. The cause: ${frame.lost}`;
    this.#show();
  }

  #noteBreak(stream: EventSource): void {
    if (stream !== this.#stream || stream.readyState === stream.OPEN || document.hidden) return;
    const isRefused = stream.readyState === stream.CLOSED;
    const cause = isRefused ? "This address is no longer valid." : "The dashboard has stopped, or cannot be reached.";
    this.#fault = `${cause} ${RESTART}`;
    this.#show();
  }

  #check(): void {
    // A connection that dies silently, such as when a phone changes networks, never raises an error.
    if (Date.now() - Math.max(this.#receivedAtMs, this.#openedAtMs) > SILENCE_MS) this.open(this.#query);
    this.#show();
  }

  #state(): "live" | "connecting" | "lost" {
    if (this.#fault) return "lost";
    if (Date.now() - (this.#confirmedAtMs ?? 0) < SILENCE_MS) return "live";
    const isWaking = this.#receivedAtMs < this.#wokeAtMs && Date.now() - this.#wokeAtMs < CONNECTING_MS;
    return isWaking ? "connecting" : "lost";
  }

  #cause(): string {
    if (this.#fault) return this.#fault;
    const isDashboardSilent = Date.now() - this.#receivedAtMs > SILENCE_MS / 2;
    return isDashboardSilent
      ? "The dashboard does not answer. Check that “oakum dashboard” is running and can be reached."
      : "Lost the connection to oakum, and trying again. The cause: it does not answer";
  }

  #show(): void {
    const state = this.#state();
    const age = this.#confirmedAtMs && `This data is ${describeAge(Date.now() - this.#confirmedAtMs)} old.`;
    document.body.dataset.connection = state;
    setText(parts.connection, { live: "Live", connecting: "Connecting", lost: "Not live" }[state]);
    parts.trouble.hidden = state !== "lost";
    setText(parts.age, age || "");
    setText(parts.cause, state === "lost" ? this.#cause() : "");
  }
}
