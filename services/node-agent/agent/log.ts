import type { Logger } from "../../../libs/telemetry/log.js";

/** The part of a logger that the agent uses. */
export type AgentLog = Pick<Logger, "info" | "warn">;
