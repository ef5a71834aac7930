import { type Attributes, type Counter, type Histogram, metrics } from "@opentelemetry/api";

/** Every metric, by its name in Prometheus without `oakum_`. */
const HELP = {
  rpc_calls: "Calls that have ended, by method and status code.",
  rpc_duration_seconds: "Time to answer the calls that answer once, by method.",
  reconcile_duration_seconds: "Time of a controller's pass over one key, by controller and outcome.",
  queue_depth: "Keys that wait for a controller's worker.",
  leader: "1 while this process runs a service's controllers.",
  agents_connected: "Agents that have a stream to this hub.",
  hosts: "Hosts by project and state.",
  machines: "Machines by project and state.",
  clusters: "Clusters by project and state.",
  drift_repairs: "Changes by which agents have undone drift, by project.",
  certificate_expiry_timestamp_seconds: "When the first certificate of each kind of holder ends.",
  last_backup_timestamp_seconds: "When the last backup was taken, or zero.",
  paused_after_restore: "1 while oakum only observes, after a restore.",
} as const;

type MetricName = keyof typeof HELP;

/** The value of one series of a gauge. */
export type Reading = readonly [value: number, attributes?: Attributes];

const BUCKETS = { explicitBucketBoundaries: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30] };

// Instruments are made on first use: one that is made before the SDK has started would never record anything.
const counters: Partial<Record<MetricName, Counter>> = {};
const histograms: Partial<Record<MetricName, Histogram>> = {};

/** Adds one to a counter. */
export function countOne(name: MetricName, attributes: Attributes): void {
  counters[name] ??= metrics.getMeter("oakum").createCounter(`oakum_${name}`, { description: HELP[name] });
  counters[name].add(1, attributes);
}

/** Adds to a histogram the seconds that have passed since a reading of `performance.now()`. */
export function recordTimeSince(name: MetricName, startedAtMs: number, attributes: Attributes): void {
  const options = { description: HELP[name], advice: BUCKETS };
  histograms[name] ??= metrics.getMeter("oakum").createHistogram(`oakum_${name}`, options);
  histograms[name].record((performance.now() - startedAtMs) / 1_000, attributes);
}

type Reader = () => readonly Reading[];
const gauges: Partial<Record<MetricName, Set<Reader>>> = {};

/**
 * Registers a gauge, and returns the set to which its readers are added. The SDK repeats the last value of a series for
 * ever, so a series that is no longer read is reported as zero, or as NaN if it is a time.
 */
function newGauge(name: MetricName): Set<Reader> {
  const readers = new Set<Reader>();
  const seen = new Map<string, Attributes>();
  const absentValue = name.endsWith("timestamp_seconds") ? Number.NaN : 0;
  const gauge = metrics.getMeter("oakum").createObservableGauge(`oakum_${name}`, { description: HELP[name] });
  gauge.addCallback((result) => {
    for (const attributes of seen.values()) result.observe(absentValue, attributes);
    for (const [value, attributes = {}] of [...readers].flatMap((read) => read())) {
      seen.set(JSON.stringify(attributes), attributes);
      result.observe(value, attributes);
    }
  });
  return readers;
}

/** Calls `read` at each scrape, until the signal aborts. */
export function observe(name: MetricName, signal: AbortSignal, read: Reader): void {
  if (signal.aborted) return;
  gauges[name] ??= newGauge(name);
  gauges[name].add(read);
  signal.addEventListener("abort", () => gauges[name]?.delete(read), { once: true });
}

/** Counts resources by project and state. A project gets a reading for every state, even where that is zero. */
export function tally<T extends { metadata: { project: string } }>(
  all: readonly T[],
  states: readonly string[],
  stateOf: (resource: T) => string,
): Reading[] {
  const byProject = new Map<string, Map<string, number>>();
  for (const resource of all) {
    const { project } = resource.metadata;
    const amounts = byProject.get(project) ?? new Map(states.map((state) => [state, 0]));
    byProject.set(project, amounts);
    const state = stateOf(resource);
    amounts.set(state, (amounts.get(state) ?? 0) + 1);
  }
  return [...byProject].flatMap(([project, amounts]) =>
    [...amounts].map(([state, amount]): Reading => [amount, { project, state }]),
  );
}

/** Returns the earliest of the dates as a reading, or no reading if there is no date. */
export function firstExpiry(holder: string, dates: readonly (Date | undefined)[]): Reading[] {
  const firstMs = dates.reduce(
    (earliest, date) => Math.min(earliest, date?.getTime() ?? earliest),
    Number.POSITIVE_INFINITY,
  );
  return Number.isFinite(firstMs) ? [[firstMs / 1_000, { holder }]] : [];
}
