import type { Failure, Machine, Provider } from "../../../libs/api/index.js";
import { keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import { Background, type TaskProgress } from "../../../libs/controller/background.js";
import { byCluster } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { callTimeoutOf, DEFAULT_CALL_TIMEOUT_MS } from "../providers/call-timeout.js";

const DEFAULT_PARALLEL = 32;
const MAX_FAILURE_LENGTH = 1_500;

/** Returns a backend's error in the form in which it is stored. Only a ProviderError has a reason of its own. */
export function failureOf(error: unknown, defaultReason: Reason): Failure {
  const message = messageOf(error).slice(0, MAX_FAILURE_LENGTH);
  if (error instanceof ProviderError) return { reason: error.reason, terminal: error.terminal, message };
  return { reason: defaultReason, terminal: false, message };
}

/** The key includes the uid, because a machine that is removed by force can leave a call running under its name. */
function taskKeyOf({ metadata }: Whole<Machine>): string {
  return `${keyOf(metadata)} ${metadata.uid}`;
}

/** Runs one slow call to a provider for each machine in the background, within each Provider's `maxParallel`. */
export class ProviderCalls<T> {
  readonly #tasks: Background<T>;

  constructor(name: string, { cache, signal }: Term, wake: (machineKey: string) => void) {
    const onTaskEnd = (task: string): void => {
      const [key = "", uid] = task.split(" ");
      if (cache.get(kinds.machine, key)?.metadata.uid === uid) wake(key);
      else this.#tasks.forget(task);
    };
    this.#tasks = new Background({
      name,
      width: DEFAULT_PARALLEL,
      deadlineMs: DEFAULT_CALL_TIMEOUT_MS,
      signal,
      wake: onTaskEnd,
    });
    cache.onChange(kinds.machine, (machine, _, removed) => {
      if (removed) this.forget(machine);
    });
  }

  advance(
    machine: Whole<Machine>,
    provider: Whole<Provider>,
    work: (signal: AbortSignal) => Promise<T>,
  ): TaskProgress<T> {
    const key = keyOf(provider.metadata);
    const { maxParallel = DEFAULT_PARALLEL } = provider.spec;
    // One cluster whose calls hang leaves half of the slots to the others.
    const clusterQueues = byCluster(machine).map(
      (cluster) => [`${key} ${cluster}`, Math.ceil(maxParallel / 2)] as const,
    );
    return this.#tasks.advance(taskKeyOf(machine), work, {
      queues: [...clusterQueues, [key, maxParallel]],
      deadlineMs: callTimeoutOf(provider),
    });
  }

  isRunning(machine: Whole<Machine>): boolean {
    return this.#tasks.isRunning(taskKeyOf(machine));
  }

  resultOf(machine: Whole<Machine>): T | undefined {
    return this.#tasks.resultOf(taskKeyOf(machine));
  }

  forget(machine: Whole<Machine>): void {
    this.#tasks.forget(taskKeyOf(machine));
  }

  drained(): Promise<void> {
    return this.#tasks.drained();
  }
}
