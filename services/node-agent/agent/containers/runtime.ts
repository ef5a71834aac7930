import type { Backend } from "../../../../libs/backends/backend.js";

/** The part of a backend that the agent needs in order to run containers on its own host. */
export type ContainerRuntime = Pick<Backend, "describe" | "start" | "stop" | "resources">;
