import type { Failure, Machine, Provider } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { durationMs } from "../../../libs/api/units.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import { Background, type Progress } from "../../../libs/controller/background.js";
import { byCluster } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";

const DEFAULT_PARALLEL = 32;
const DEFAULT_TIMEOUT_MS = 600_000;

export const callTimeoutOf = ({ spec }: Whole<Provider>): number => durationMs(spec.callTimeout) || DEFAULT_TIMEOUT_MS;

export function failureOf(error: unknown, otherwise: Reason): Failure {
  const { reason = otherwise, terminal = false } = error instanceof ProviderError ? error : {};
  return { reason, terminal, message: messageOf(error).slice(0, 1_500) };
}

/** By uid, since a machine that was removed by force can leave a call behind. */
const taskOf = ({ metadata }: Whole<Machine>): string => `${keyOf(metadata)} ${metadata.uid}`;

/** Slow calls about single machines, within each provider's bound. */
export class ProviderCalls<T> {
  readonly #tasks: Background<T>;

  constructor(name: string, { cache, signal }: Term, wake: (machineKey: string) => void) {
    const ended = (task: string): void => {
      const [key = "", uid] = task.split(" ");
      if (cache.get(kinds.machine, key)?.metadata.uid === uid) wake(key);
      else this.#tasks.forget(task);
    };
    this.#tasks = new Background({
      name,
      width: DEFAULT_PARALLEL,
      deadlineMs: DEFAULT_TIMEOUT_MS,
      signal,
      wake: ended,
    });
    cache.onChange(kinds.machine, (machine, _, removed) => removed && this.forget(machine));
  }

  advance(machine: Whole<Machine>, provider: Whole<Provider>, work: (signal: AbortSignal) => Promise<T>): Progress<T> {
    const key = keyOf(provider.metadata);
    const { maxParallel = DEFAULT_PARALLEL } = provider.spec;
    // One cluster whose calls hang leaves half of the turns to the others.
    const ofCluster = byCluster(machine).map((cluster) => [`${key} ${cluster}`, Math.ceil(maxParallel / 2)] as const);
    return this.#tasks.advance(taskOf(machine), work, {
      queues: [...ofCluster, [key, maxParallel]],
      deadlineMs: callTimeoutOf(provider),
    });
  }

  isRunning(machine: Whole<Machine>): boolean {
    return this.#tasks.isRunning(taskOf(machine));
  }

  resultOf(machine: Whole<Machine>): T | undefined {
    return this.#tasks.resultOf(taskOf(machine));
  }

  forget(machine: Whole<Machine>): void {
    this.#tasks.forget(taskOf(machine));
  }

  drained(): Promise<void> {
    return this.#tasks.drained();
  }
}
