import {
  Life,
  type Machine,
  type MachineLivesChanged,
  type Signal,
  type WatchContainersRequest,
} from "../../../../libs/api/index.js";
import type { Entry } from "../../../../libs/api/kind.js";
import { isKind, kinds, type Whole } from "../../../../libs/api/kinds.js";
import { sleep, Wakeup, withDeadline } from "../../../../libs/base/waiting.js";
import type { Call, Send } from "../../../../libs/rpc/handlers.js";
import { findHubs } from "../../../../libs/server/peers.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import type { StoredChange } from "../../../../libs/store/change-log.js";
import type { Store } from "../../../../libs/store/store.js";
import { checkContainerType } from "../../containers/support.js";
import { MachineAccess } from "../machine-access.js";
import type { Methods } from "../methods.js";

const RETRY_TICK_MS = 60_000;
/** The hubs' addresses have no change log, so they are polled. */
const ADDRESS_POLL_MS = 2_000;

export type WatchCalls = Methods<
  | "watchMachineLives"
  | "watchContainers"
  | "watchAllContainers"
  | "watchRetryTicks"
  | "watchProjectSettings"
  | "watchApiAddresses"
>;

/** Where a stream's messages go, and the signal that ends it. */
type StreamOutput<Message> = Readonly<{ send: Send<Message>; signal: AbortSignal }>;

/** Follows the store until the signal aborts, and calls `onChange` with the name of each thing that has changed. */
type ChangeFollower = (onChange: (name: string) => void, signal: AbortSignal) => Promise<void>;

/**
 * Sends the first names at once, and then those that change. Changes during a send are merged into the next message.
 */
function streamChangedNames(
  first: readonly string[],
  follow: ChangeFollower,
  output: StreamOutput<string[]>,
): Promise<void> {
  const unsent = new Set<string>();
  const changed = new Wakeup();

  function onChange(name: string): void {
    unsent.add(name);
    changed.wake();
  }

  async function keepSending(signal: AbortSignal): Promise<void> {
    await output.send([...first]);
    while (!signal.aborted) {
      if (unsent.size === 0) await changed.wait(Number.POSITIVE_INFINITY, signal);
      const names = [...unsent].sort();
      unsent.clear();
      if (names.length > 0) await output.send(names);
    }
  }

  // Whichever of the two ends first also ends the other, through the signal.
  return withDeadline(output.signal, Number.POSITIVE_INFINITY, (signal) =>
    Promise.race([keepSending(signal), follow(onChange, signal)]),
  );
}

/** Streams the names of the selected machines, and then of each one whose life changes. Removal counts as death. */
async function watchLives(
  store: Store,
  project: string,
  isSelected: (machine: Whole<Machine>) => boolean,
  output: StreamOutput<MachineLivesChanged>,
): Promise<void> {
  const { entries, revision } = await store.snapshot([kinds.machine], project);
  const lives = new Map<string, Life>();
  for (const entry of entries) {
    if (isKind(entry, kinds.machine) && isSelected(entry.resource)) {
      lives.set(entry.resource.metadata.name, entry.resource.status.life);
    }
  }

  function track(change: StoredChange, onChange: (name: string) => void): void {
    const { removed } = change;
    if (!isKind(change, kinds.machine) || !isSelected(change.resource)) return;
    const { name } = change.resource.metadata;
    const life = removed ? Life.DEAD : change.resource.status.life;
    if (lives.get(name) !== life) onChange(name);
    if (removed) lives.delete(name);
    else lives.set(name, life);
  }

  const follow: ChangeFollower = async (onChange, signal) => {
    for await (const { changes } of store.changes.watch({ kinds: [kinds.machine], project, after: revision, signal })) {
      for (const change of changes) track(change, onChange);
    }
  };
  const send = (machines: string[]): Promise<void> => output.send({ machines });
  await streamChangedNames([...lives.keys()], follow, { send, signal: output.signal });
}

/** Signals at once, and then whenever the spec of the Project changes. */
async function watchProjectSpec(store: Store, project: string, output: StreamOutput<Signal>): Promise<void> {
  const generationIn = (entries: readonly Entry[]): number | undefined =>
    entries.find(({ resource }) => resource.metadata.name === project)?.resource.metadata.generation;
  const { entries, revision } = await store.snapshot([kinds.project], project);
  let lastGeneration = generationIn(entries);

  const follow: ChangeFollower = async (onChange, signal) => {
    for await (const { changes } of store.changes.watch({ kinds: [kinds.project], after: revision, signal })) {
      const generation = generationIn(changes) ?? lastGeneration;
      if (generation !== lastGeneration) onChange(project);
      lastGeneration = generation;
    }
  };
  await streamChangedNames([], follow, { send: () => output.send({}), signal: output.signal });
}

/** Signals at once, and then whenever the hubs' addresses differ from those of the poll before. */
async function watchHubs(store: Store, { send, signal }: StreamOutput<Signal>): Promise<void> {
  let previous: string | undefined;
  while (!signal.aborted) {
    const current = JSON.stringify(await findHubs(store));
    if (current !== previous) await send({});
    previous = current;
    await sleep(ADDRESS_POLL_MS, signal);
  }
}

export function watchCalls({ store }: ServiceContext): WatchCalls {
  /** If `type` is undefined, containers of every type are watched. */
  async function watchContainers(
    { project, machine: hostName }: WatchContainersRequest,
    type: string | undefined,
    call: Call,
    send: Send<MachineLivesChanged>,
  ): Promise<void> {
    const access = await MachineAccess.of(store, call, project);
    // This refuses a host that the caller may not use.
    await access.machine(hostName);
    if (type !== undefined) checkContainerType("type", type);
    const isSelected = ({ spec: { container } }: Whole<Machine>): boolean =>
      container?.host === hostName && (type === undefined || container.type === type);
    await watchLives(store, access.project, isSelected, { send, signal: call.signal });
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
        const { project } = await MachineAccess.of(store, call, request.project);
        await watchLives(store, project, ({ spec }) => !spec.container, { send, signal: call.signal });
      },
    },
    watchRetryTicks: {
      access: "read",
      async handle({ project }, call, send) {
        await MachineAccess.of(store, call, project);
        while (!call.signal.aborted) {
          await send({});
          await sleep(RETRY_TICK_MS, call.signal);
        }
      },
    },
    watchProjectSettings: {
      access: "member-read",
      async handle(request, call, send) {
        const { project } = await MachineAccess.of(store, call, request.project);
        await watchProjectSpec(store, project, { send, signal: call.signal });
      },
    },
    watchApiAddresses: {
      access: "known",
      async handle(_, call, send) {
        await MachineAccess.of(store, call);
        await watchHubs(store, { send, signal: call.signal });
      },
    },
  };
}
