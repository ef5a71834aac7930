export { checkProvider } from "./check.js";
export { showPools } from "./pools.js";
