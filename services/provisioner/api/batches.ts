// Most calls take a batch of items and return one result for each, so that a failed item does not affect the others.
import type { Status } from "../../../libs/api/index.js";
import {
  type Machine,
  type MachineResult,
  type MachinesRequest,
  type MachinesResponse,
  type SetStatusesRequest,
  StatusReport,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { Access } from "../../../libs/rpc/access.js";
import { invalidArgument, toRpcStatus } from "../../../libs/rpc/errors.js";
import type { Call, Unary } from "../../../libs/rpc/handlers.js";
import { toApiError } from "../../../libs/rpc/handlers.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import type { MachineEdit } from "../edits/edit.js";
import type { StatusUpdate } from "../edits/statuses.js";
import { MachineAccess } from "./machine-access.js";

const MAX_ITEMS = 1_000;

/**
 * Runs the items in order, and turns each one's failure into its own result. An item that loses a race is run again.
 * `blank` holds the other fields of a failed item's result.
 */
export async function itemByItem<Item, Result extends object>(
  items: readonly Item[],
  blank: Result,
  work: (item: Item) => Promise<Result>,
): Promise<{ results: (Result & { error: Status | undefined })[] }> {
  if (items.length > MAX_ITEMS) throw invalidArgument("items", `a batch is limited to ${MAX_ITEMS}`);
  const results = [];
  for (const item of items) {
    try {
      const result = await retryConflicts(() => work(item));
      results.push({ ...result, error: undefined });
    } catch (error) {
      results.push({ ...blank, error: toRpcStatus(toApiError(error)) });
    }
  }
  return { results };
}

/** Does what `itemByItem` does, for calls whose results are machines. */
export function machineByMachine<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<Machine | undefined>,
): Promise<MachinesResponse> {
  return itemByItem<Item, Pick<MachineResult, "machine">>(items, { machine: undefined }, async (item) => ({
    machine: await work(item),
  }));
}

/** Returns the handler of a call that names machines, and commits one edit for each. */
export function editEachMachine<Request extends MachinesRequest>(
  store: Store,
  rule: Access,
  edit: (machine: Whole<Machine>, access: MachineAccess, request: Request) => MachineEdit | Promise<MachineEdit>,
): Unary<Request, MachinesResponse> {
  return {
    access: rule,
    async handle(request: Request, call: Call) {
      const access = await MachineAccess.of(store, call, request.project);
      return machineByMachine(request.machines, async (name) => {
        const machine = await access.machine(name);
        return access.commit(await edit(machine, access, request));
      });
    },
  };
}

/** Returns the handler of a call that sets one of the statuses of each machine. */
export function setEachStatus(
  store: Store,
  edit: (machine: Whole<Machine>, report: StatusUpdate, access: MachineAccess) => MachineEdit,
): Unary<SetStatusesRequest, MachinesResponse> {
  return {
    access: "member",
    async handle({ project, items }, call) {
      const access = await MachineAccess.of(store, call, project);
      return machineByMachine(items, async ({ machine: name, status = StatusReport.create() }) => {
        const machine = await access.machine(name);
        return access.commit(edit(machine, status, access));
      });
    },
  };
}
