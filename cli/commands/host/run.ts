export { applyToHost, planHost } from "./converge.js";
export { enrolHost } from "./enrol.js";
export { holdHost, unholdHost } from "./hold.js";
export { labelHost } from "./label.js";
export { showLeftovers } from "./leftovers.js";
