import { trace } from "@opentelemetry/api";
import { type Logger, levels, pino } from "pino";
import { UsageError } from "../base/errors.js";
import { escapeInQuotes } from "../base/escape.js";
import { recordedTraceId } from "../base/recorder.js";
import { suggest } from "../base/text.js";

export type { Logger };

/**
 * Returns a logger that writes JSON lines to standard error, with the id of the current trace. Callers should log
 * names, and never whole resources.
 */
export function createLogger(defaultLevel = "info"): Logger {
  const level = process.env.OAKUM_LOG_LEVEL?.toLowerCase() || defaultLevel;
  const known = [...Object.keys(levels.values), "silent"];
  if (!known.includes(level)) throw new UsageError(`OAKUM_LOG_LEVEL is not a level; ${suggest(level, known)}`);
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      mixin: () => {
        const span = trace.getActiveSpan()?.spanContext();
        return span ? { traceId: span.traceId, spanId: span.spanId } : { traceId: recordedTraceId() };
      },
    },
    { write: (line) => void process.stderr.write(escapeInQuotes(line)) },
  );
}
