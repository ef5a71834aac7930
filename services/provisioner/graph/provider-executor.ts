import type { ProviderResource } from "../../../libs/api/index.js";
import { type Backend, ProviderError, type Resources } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import { KeyedLimiter } from "../../../libs/base/waiting.js";
import { Executor, type GraphService } from "./graph.js";
import { TIERS } from "./plan-resources.js";

/** Starts and sweeps run side by side, and must not work on one resource at once. */
const resourceLocks = new KeyedLimiter();

/** Returns an executor that works on one backend's resources. */
export function executorFor(
  backend: Backend,
  offeredKinds: readonly string[],
  signal: AbortSignal,
): Executor<ProviderResource> {
  async function call<T>(
    what: string,
    kind: string,
    id: string,
    work: (resources: Resources) => Promise<T>,
  ): Promise<T> {
    const { resources } = backend;
    if (resources === undefined || !offeredKinds.includes(kind))
      throw new ProviderError("InvalidConfiguration", `cannot ${what}: this provider makes no ${kind}s`);

    try {
      return await resourceLocks.run(id, 1, () => work(resources));
    } catch (cause) {
      const message = `cannot ${what}: ${messageOf(cause)}`;
      // A ProviderError is kept, because its reason decides whether the start is retried.
      throw cause instanceof ProviderError ? Object.assign(cause, { message }) : new Error(message, { cause });
    }
  }

  const service: GraphService<ProviderResource> = {
    ensure: ({ kind, id, description }, results) =>
      call(`make the ${kind} ${description.name}`, kind, id, (resources) =>
        resources.ensure({ ...description, id }, results, signal),
      ),
    list: async (kind) =>
      offeredKinds.includes(kind) && backend.resources ? backend.resources.list(kind, signal) : [],
    delete: (kind, id) => call(`delete the ${kind} ${id}`, kind, id, (resources) => resources.delete(kind, id, signal)),
  };
  return new Executor(service, TIERS);
}
