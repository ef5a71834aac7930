import { status } from "@grpc/grpc-js";
import type { Machine, MachineResult, Status } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import { isName } from "../../../libs/model/manifest/field.js";
import { ApiError, invalidArgument, toRpcStatus } from "../../../libs/rpc/errors.js";
import { type Call, toApiError } from "../../../libs/rpc/handlers.js";
import { existingProject } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { changesAnything } from "../../../libs/store/writes.js";
import type { Edit } from "../edits/edit.js";
import { atRevision } from "../machines/records.js";

const MAX_ITEMS = 1_000;

export const denied = (message: string): ApiError => new ApiError(status.PERMISSION_DENIED, "NOT_ALLOWED", message);

/** Runs the items in order, and turns each one's failure into its own result. `blank` has the fields of one that failed. */
export async function itemByItem<T, R extends object>(
  items: readonly T[],
  blank: R,
  work: (item: T) => Promise<R>,
): Promise<{ results: (R & { error: Status | undefined })[] }> {
  if (items.length > MAX_ITEMS) throw invalidArgument("items", `a batch is limited to ${MAX_ITEMS}`);
  const results = [];
  for (const item of items) {
    try {
      results.push({ ...(await retryConflicts(() => work(item))), error: undefined });
    } catch (error) {
      results.push({ ...blank, error: toRpcStatus(toApiError(error)) });
    }
  }
  return { results };
}

export function machineByMachine<T>(
  items: readonly T[],
  work: (item: T) => Promise<Machine | undefined>,
): Promise<{ results: MachineResult[] }> {
  return itemByItem<T, Pick<MachineResult, "machine">>(items, { machine: undefined }, async (item) => ({
    machine: await work(item),
  }));
}

/** The machines that one caller may use, in one project. */
export class Reach {
  readonly project: string;
  /** An agent's own machine, if its host has one. */
  readonly own: Whole<Machine> | undefined;
  readonly #store: Store;
  readonly #call: Call;

  private constructor(store: Store, call: Call, project: string, own: Whole<Machine> | undefined) {
    this.#store = store;
    this.#call = call;
    this.project = project;
    this.own = own;
  }

  static async of(store: Store, call: Call, project = ""): Promise<Reach> {
    const { caller } = call;
    if (caller?.type !== "agent") return new Reach(store, call, await existingProject(store, project), undefined);
    if (project !== "" && project !== caller.project) throw denied("an agent reaches only its own project");
    const host = await store.get(kinds.host, caller.project, caller.name);
    if (host?.metadata.uid !== caller.uid)
      throw new ApiError(status.PERMISSION_DENIED, "HOST_GONE", "this agent's host has been deleted");
    const machine = await store.get(kinds.machine, caller.project, caller.name);
    return new Reach(store, call, caller.project, machine?.metadata.uid === machineUidOf(host) ? machine : undefined);
  }

  covers({ metadata, spec }: Whole<Machine>): boolean {
    const { caller } = this.#call;
    if (caller?.type !== "agent") return caller?.type === "user" || spec.container === undefined;
    return (
      this.own !== undefined &&
      (metadata.uid === this.own.metadata.uid || spec.container?.host === this.own.metadata.name)
    );
  }

  /** To an agent, a machine that is not there looks like one that is another's. */
  async machine(name: string): Promise<Whole<Machine>> {
    const { caller, actor } = this.#call;
    const machine = isName(name) ? await this.#store.get(kinds.machine, this.project, name) : undefined;
    if (machine && this.covers(machine)) return machine;
    if (machine || !isName(name) || (caller?.type === "agent" && name !== caller.name))
      throw denied(`${actor} cannot use a machine named ${quote(name)}`);
    throw new ApiError(
      status.NOT_FOUND,
      "NOT_FOUND",
      `there is no Machine named ${quote(name)}; \`oakum get machines\` lists them`,
    );
  }

  async containersOn(machine: Whole<Machine>): Promise<string[]> {
    return (await this.#store.users(kinds.machine, machine)).map(({ name }) => name);
  }

  /** Resolves to the machine as it then is, unless it is gone. */
  async commit({ writes, events }: Edit): Promise<Machine | undefined> {
    const [{ op, resource }] = writes;
    if (!writes.some(changesAnything)) return resource;
    // Checks come first, as they need the machine to be there.
    const ordered = [
      ...writes.slice(1).filter((write) => write.op === "unused"),
      ...writes.filter((write) => write.op !== "unused"),
    ];
    const { caller, actor, method } = this.#call;
    // Whatever a user writes is on record. Agents and services report too often for that.
    const edited = { subject: referenceTo(kinds.machine, resource), reason: "Edited", message: `by ${method}` };
    const told = events.length === 0 && caller?.type === "user" ? [edited] : events;
    const revision = await this.#store.commit({ writes: ordered, events: told, actor });
    return op === "remove" ? undefined : op === "keep" ? resource : atRevision(resource, revision);
  }
}
