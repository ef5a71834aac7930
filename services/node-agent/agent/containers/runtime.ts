import type { Backend } from "../../../../libs/backends/backend.js";

export type Runtime = Pick<Backend, "describe" | "start" | "stop" | "resources">;
