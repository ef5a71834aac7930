import type { Machine, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { messageOf } from "../../../libs/base/errors.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { editStatus } from "../edits/edit.js";
import type { Providers } from "../providers/providers.js";
import { agentTimeoutOf } from "./await-agent.js";
import { consoleTailOf } from "./console-tail.js";
import type { NextAction } from "./next-action.js";
import { ProviderCalls } from "./provider-calls.js";

/** Most instances enrol within this time, and so never cost a read. */
const READ_EVERY_MS = 60_000;

type ConsoleReading = Readonly<{ tail: string; atMs: number }>;

/** Keeps the end of an instance's console in its machine's status, for as long as the agent has not enrolled. */
export class ConsoleReader {
  readonly calls: ProviderCalls<ConsoleReading>;
  readonly #providers: Providers;

  constructor(term: Term, providers: Providers, wake: (key: string) => void) {
    this.calls = new ProviderCalls("read console", term, wake);
    this.#providers = providers;
  }

  next(machine: Whole<Machine>, provider: Whole<Provider>, nowMs: number): NextAction {
    const reading = this.calls.resultOf(machine);
    const edit = reading && editStatus(machine, { console: reading.tail });

    const lastMs = reading?.atMs ?? machine.status.instance?.since?.getTime() ?? 0;
    // A short time limit for the agent must not end before the first read.
    const intervalMs = Math.min(READ_EVERY_MS, agentTimeoutOf(provider) / 2);
    const afterMs = lastMs + intervalMs - nowMs;
    if (afterMs > 0) return { edit, afterMs };

    this.calls.forget(machine);
    this.calls.advance(machine, provider, (signal) => this.#read(machine, provider, signal));
    return { edit };
  }

  /** Never rejects, because the user should see why there is no console in its place. */
  async #read({ metadata }: Whole<Machine>, provider: Whole<Provider>, signal: AbortSignal): Promise<ConsoleReading> {
    let output: string;
    try {
      const backend = await this.#providers.open(provider);
      output = (await backend.readConsole?.(metadata.uid, signal)) ?? "";
    } catch (error) {
      output = `(the console cannot be read: ${messageOf(error)})`;
    }
    return { tail: consoleTailOf(output), atMs: Date.now() };
  }
}
