import type { ServiceContext } from "../../../../libs/server/process/service.js";
import type { OutsideMachineCalls } from "./machine-calls.js";
import { outsideMachineCalls } from "./machine-calls.js";
import type { ProjectCalls } from "./project-calls.js";
import { projectCalls } from "./project-calls.js";
import type { WatchCalls } from "./watch-calls.js";
import { watchCalls } from "./watch-calls.js";

/**
 * The calls that oakum itself never makes. They let an outside client drive machines through their lives step by step,
 * as the clients of Juju's provisioner API do. They commit the same edits as the provisioner's own worker.
 */
export function outsideCalls(context: ServiceContext): OutsideMachineCalls & ProjectCalls & WatchCalls {
  return { ...outsideMachineCalls(context), ...projectCalls(context), ...watchCalls(context) };
}
