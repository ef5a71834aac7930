// This is what `import … from "oakum"` provides. Other programs depend on these names, so they must not change.
export type { Client } from "./client.js";
export { type ConnectOptions, connect } from "./connect.js";
export { type ErrorCode, type FieldViolation, OakumError } from "./error.js";
export { type Manifest, parseManifest } from "./manifest.js";
export { isReady } from "./readiness.js";
export type { CallOptions, WatchOptions } from "./service.js";
export type { Changes } from "./watch.js";
