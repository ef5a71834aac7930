// The handlers of the `oakum` command in the agent's package. None of them calls the server's API.
export { applyToHost, planHost } from "./converge.js";
export { enrolHost } from "./enrol.js";
export { showLeftovers } from "./leftovers.js";
export { holdThisHost as holdHost, unholdThisHost as unholdHost } from "./local-hold.js";
