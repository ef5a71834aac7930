import type { Logger } from "../../../libs/telemetry/log.js";

export type AgentLog = Pick<Logger, "info" | "warn">;
