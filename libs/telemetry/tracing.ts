import { messageOf } from "../base/errors.js";

/** Starts exporting spans if the standard OTEL_* variables ask for it. Resolves to a function that flushes them. */
export async function startTracing(serviceName: string): Promise<() => Promise<void>> {
  const { env } = process;
  const asked = env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_TRACES_EXPORTER;
  if (!asked) return async () => undefined;

  const { NodeSDK, resources } = await import("@opentelemetry/sdk-node");
  const sdk = new NodeSDK({
    serviceName: env.OTEL_SERVICE_NAME || serviceName,
    // The process detector would export the command line, which can hold a database password.
    resourceDetectors: [resources.envDetector],
    metricReaders: [],
    logRecordProcessors: [],
  });
  sdk.start();
  return () => sdk.shutdown().catch((error: unknown) => console.error(`warning: spans were lost: ${messageOf(error)}`));
}
