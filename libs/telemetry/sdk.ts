import { format } from "node:util";
import { context, DiagLogLevel, diag, propagation, trace } from "@opentelemetry/api";
import type { NodeSDK, NodeSDKConfiguration } from "@opentelemetry/sdk-node";
import { messageOf } from "../base/errors.js";
import { exportAgentSpansWith } from "./agent-spans.js";
import type { Logger } from "./log.js";

/** Only a server exports metrics, and only a hub exports the spans of agents. */
export type ServerTelemetry = Readonly<{ log: Logger; isHub: boolean }>;

function logExportErrors(log: Logger): void {
  const warn = (...parts: unknown[]): void => log.warn({ error: format(...parts) }, "cannot export telemetry");
  const ignore = (): void => undefined;
  diag.setLogger({ error: warn, warn: ignore, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.ERROR);
}

async function flush(sdks: readonly NodeSDK[]): Promise<void> {
  try {
    await Promise.all(sdks.map((sdk) => sdk.shutdown()));
  } catch (error) {
    console.error(`warning: telemetry was lost: ${messageOf(error)}`);
  }
}

/**
 * Starts to export what the standard OTEL_* variables ask for, and nothing else. Resolves to a function that flushes
 * the exporters and stops them.
 */
export async function startTelemetry(serviceName: string, server?: ServerTelemetry): Promise<() => Promise<void>> {
  const { env } = process;
  const wantsTraces =
    env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_TRACES_EXPORTER;
  const wantsMetrics = server && (env.OTEL_METRICS_EXPORTER || env.OTEL_EXPORTER_OTLP_METRICS_ENDPOINT);
  if (!wantsTraces && !wantsMetrics) return async () => undefined;

  const { NodeSDK, resources } = await import("@opentelemetry/sdk-node");
  // This is the specification's default. The library would listen on every interface.
  env.OTEL_EXPORTER_PROMETHEUS_HOST ||= "localhost";
  if (server && !env.OTEL_LOG_LEVEL) logExportErrors(server.log);

  const started: NodeSDK[] = [];
  function start(configuration: Partial<NodeSDKConfiguration>): void {
    // The process detector is left out, because it would export the command line, which can hold a database password.
    const sdk = new NodeSDK({ resourceDetectors: [resources.envDetector], logRecordProcessors: [], ...configuration });
    sdk.start();
    started.push(sdk);
  }

  if (wantsTraces && server?.isHub) {
    // An SDK can only register itself globally. The one for agents is unregistered once its tracer has been taken.
    start({ serviceName: "oakum-agent", metricReaders: [] });
    exportAgentSpansWith(trace.getTracer("oakum"));
    for (const api of [trace, context, propagation]) api.disable();
  }

  const configuration: Partial<NodeSDKConfiguration> = { serviceName: env.OTEL_SERVICE_NAME || serviceName };
  if (!wantsTraces) configuration.spanProcessors = [];
  if (!wantsMetrics) configuration.metricReaders = [];
  start(configuration);
  return () => flush(started);
}
