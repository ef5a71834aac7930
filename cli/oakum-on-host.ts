import { localHostCommands } from "./commands/host/command.js";
import { createProgram } from "./program/create.js";
import { withHandlers } from "./program/define.js";

/** The `oakum` command that the agent's package installs. It has only the commands that need no server. */
export const program = createProgram("The commands of oakum that run on a host.", [
  withHandlers(localHostCommands, () => import("./commands/host/run-locally.js")),
]);
