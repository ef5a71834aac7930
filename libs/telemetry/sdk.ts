import { format } from "node:util";
import { context, DiagLogLevel, diag, propagation, trace } from "@opentelemetry/api";
import type { NodeSDK, NodeSDKConfiguration } from "@opentelemetry/sdk-node";
import { messageOf } from "../base/errors.js";
import { exportAgentSpansWith } from "./agent-spans.js";
import type { Logger } from "./log.js";

/** Only a server has metrics, and only a hub exports for agents. */
export type Server = Readonly<{ log: Logger; isHub: boolean }>;

/** Exports what the standard OTEL_* variables ask for, and nothing unasked. Resolves to a function that flushes it. */
export async function startTelemetry(serviceName: string, server?: Server): Promise<() => Promise<void>> {
  const { env } = process;
  const traces = env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_TRACES_EXPORTER;
  const metrics = server && (env.OTEL_METRICS_EXPORTER || env.OTEL_EXPORTER_OTLP_METRICS_ENDPOINT);
  if (!traces && !metrics) return async () => undefined;

  const { NodeSDK, resources } = await import("@opentelemetry/sdk-node");
  // The specification's default. The library's own is every interface.
  env.OTEL_EXPORTER_PROMETHEUS_HOST ||= "localhost";
  if (server && !env.OTEL_LOG_LEVEL) {
    const warn = (...parts: unknown[]): void => server.log.warn({ error: format(...parts) }, "cannot export telemetry");
    const ignore = (): void => undefined;
    diag.setLogger({ error: warn, warn: ignore, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.ERROR);
  }
  const started: NodeSDK[] = [];
  function start(configuration: Partial<NodeSDKConfiguration>): void {
    // The process detector would export the command line, which can hold a database password.
    const sdk = new NodeSDK({ resourceDetectors: [resources.envDetector], logRecordProcessors: [], ...configuration });
    sdk.start();
    started.push(sdk);
  }
  if (traces && server?.isHub) {
    // An SDK can only register itself globally, so the agents' one steps back once its tracer is taken.
    start({ serviceName: "oakum-agent", metricReaders: [] });
    exportAgentSpansWith(trace.getTracer("oakum"));
    for (const api of [trace, context, propagation]) api.disable();
  }
  start({
    serviceName: env.OTEL_SERVICE_NAME || serviceName,
    ...(!traces && { spanProcessors: [] }),
    ...(!metrics && { metricReaders: [] }),
  });
  return () =>
    Promise.all(started.map((sdk) => sdk.shutdown())).then(
      () => undefined,
      (error: unknown) => console.error(`warning: telemetry was lost: ${messageOf(error)}`),
    );
}
