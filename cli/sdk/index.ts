// What `import … from "oakum"` gives. Whatever is exported here must stay as it is.
export { type Client, type ConnectOptions, connect } from "./connect.js";
export { type ErrorCode, type FieldViolation, OakumError } from "./error.js";
export { type Manifest, parseManifest } from "./manifest.js";
export { isReady } from "./readiness.js";
export type { CallOptions, WatchOptions } from "./service.js";
export type { Changes } from "./watch.js";
