import {
  Life,
  type Machine,
  type MachineLivesChanged,
  type Signal,
  type WatchContainersRequest,
} from "../../../libs/api/index.js";
import { isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { sleep, Wakeup, withDeadline } from "../../../libs/base/waiting.js";
import type { Call, Send } from "../../../libs/rpc/handlers.js";
import { findHubs } from "../../../libs/server/peers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import type { Store } from "../../../libs/store/store.js";
import { checkContainerType } from "../containers/support.js";
import type { Methods } from "./handlers.js";
import { Reach } from "./reach.js";

const TICK_MS = 60_000;
/** The hubs' addresses have no change log. */
const ADDRESS_POLL_MS = 2_000;

type WatchCalls = Methods<
  | "watchMachineLives"
  | "watchContainers"
  | "watchAllContainers"
  | "watchRetryTicks"
  | "watchProjectSettings"
  | "watchApiAddresses"
>;
type Output<T> = Readonly<{ send: Send<T>; signal: AbortSignal }>;

/** Sends the first names at once, and then those that `follow` notes. What is noted during a send goes out as one message. */
function merging(
  first: readonly string[],
  follow: (note: (name: string) => void, signal: AbortSignal) => Promise<void>,
  output: Output<string[]>,
): Promise<void> {
  const unsent = new Set<string>();
  const noted = new Wakeup();
  return withDeadline(output.signal, Number.POSITIVE_INFINITY, (signal) => {
    async function sendAll(): Promise<void> {
      await output.send([...first]);
      while (!signal.aborted) {
        if (unsent.size === 0) await noted.wait(Number.POSITIVE_INFINITY, signal);
        const names = [...unsent].sort();
        unsent.clear();
        if (names.length > 0) await output.send(names);
      }
    }
    return Promise.race([sendAll(), follow((name) => unsent.add(name) && noted.wake(), signal)]);
  });
}

async function watchLives(
  store: Store,
  project: string,
  covers: (machine: Whole<Machine>) => boolean,
  { send, signal }: Output<MachineLivesChanged>,
): Promise<void> {
  const { entries, revision } = await store.snapshot([kinds.machine], project);
  const current = entries.flatMap((entry) =>
    isKind(entry, kinds.machine) && covers(entry.resource) ? entry.resource : [],
  );
  const lives = new Map(current.map(({ metadata, status }) => [metadata.name, status.life]));
  async function follow(note: (name: string) => void, ended: AbortSignal): Promise<void> {
    for await (const { changes } of store.changes.watch({
      kinds: [kinds.machine],
      project,
      after: revision,
      signal: ended,
    })) {
      for (const change of changes) {
        const { removed } = change;
        if (!isKind(change, kinds.machine) || !covers(change.resource)) continue;
        const {
          metadata: { name },
          status,
        } = change.resource;
        if (lives.get(name) !== (removed ? Life.DEAD : status.life)) note(name);
        if (removed) lives.delete(name);
        else lives.set(name, status.life);
      }
    }
  }
  await merging([...lives.keys()], follow, { signal, send: (machines) => send({ machines }) });
}

/** Signals at once, and whenever what `read` gives differs from the time before. */
async function signalChanges(
  read: () => Promise<unknown>,
  everyMs: number,
  { send, signal }: Output<Signal>,
): Promise<void> {
  for (let last: string | undefined; !signal.aborted; await sleep(everyMs, signal)) {
    const value = JSON.stringify([await read()]);
    if (value !== last) await send({});
    last = value;
  }
}

export function watchCalls({ store }: ServiceContext): WatchCalls {
  async function watchContainers(
    { project, machine }: WatchContainersRequest,
    type: string | undefined,
    call: Call,
    send: Send<MachineLivesChanged>,
  ): Promise<void> {
    const reach = await Reach.of(store, call, project);
    await reach.machine(machine);
    if (type !== undefined) checkContainerType("type", type);
    const covers = ({ spec: { container } }: Whole<Machine>): boolean =>
      container?.host === machine && container.type === (type ?? container.type);
    await watchLives(store, reach.project, covers, { send, signal: call.signal });
  }

  return {
    watchContainers: {
      access: "member-read",
      handle: (request, call, send) => watchContainers(request, request.type, call, send),
    },
    watchAllContainers: {
      access: "member-read",
      handle: (request, call, send) => watchContainers(request, undefined, call, send),
    },
    watchMachineLives: {
      access: "read",
      async handle(request, call, send) {
        const { project } = await Reach.of(store, call, request.project);
        await watchLives(store, project, ({ spec }) => !spec.container, { send, signal: call.signal });
      },
    },
    watchRetryTicks: {
      access: "read",
      async handle({ project }, call, send) {
        await Reach.of(store, call, project);
        await signalChanges(async () => performance.now(), TICK_MS, { send, signal: call.signal });
      },
    },
    watchProjectSettings: {
      access: "member-read",
      async handle(request, call, send) {
        const { project } = await Reach.of(store, call, request.project);
        const { entries, revision } = await store.snapshot([kinds.project], project);
        let generation = entries.find(({ resource }) => resource.metadata.name === project)?.resource.metadata
          .generation;
        async function follow(note: (name: string) => void, signal: AbortSignal): Promise<void> {
          for await (const { changes } of store.changes.watch({ kinds: [kinds.project], after: revision, signal })) {
            const own = changes.find(({ resource }) => resource.metadata.name === project)?.resource.metadata;
            if (own && own.generation !== generation) note(project);
            generation = own?.generation ?? generation;
          }
        }
        await merging([], follow, { signal: call.signal, send: () => send({}) });
      },
    },
    watchApiAddresses: {
      access: "known",
      async handle(_, call, send) {
        await Reach.of(store, call);
        await signalChanges(() => findHubs(store), ADDRESS_POLL_MS, {
          send,
          signal: call.signal,
        });
      },
    },
  };
}
