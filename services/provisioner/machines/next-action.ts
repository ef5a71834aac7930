import type { Verdict } from "../../../libs/api/conditions.js";
import type { MachineEdit } from "../edits/edit.js";

/** What the machine controller does next for one machine. Each part is optional. */
export type NextAction = Readonly<{
  /** An edit to store. */
  edit?: MachineEdit | undefined;
  /** What the machine waits for. This becomes its Ready condition. */
  waiting?: Verdict | undefined;
  /** When to look at the machine again, if nothing changes before. */
  afterMs?: number | undefined;
}>;
