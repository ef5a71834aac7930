// What every backend must do. `oakum provider check` and the tests of the built-in providers run this same suite.
import { randomUUID } from "node:crypto";
import { type DescribeResponse, type Instance, type InstanceSpec, ProviderResource } from "../../../libs/api/index.js";
import { type Backend, RESOURCE_KINDS } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sleep, withDeadline } from "../../../libs/base/waiting.js";
import { idFor } from "../graph/graph.js";

/** The backend under test. */
export type ConformanceSubject = Readonly<{
  open(owner: string): Promise<Backend>;
  specFor(machineUid: string, zone: string): InstanceSpec;
  /** The time limit of each check, which includes waiting for a list that lags. */
  timeoutMs: number;
}>;

/** `error` is empty if the check has passed. */
export type CheckResult = Readonly<{ name: string; error: string }>;

type ConformanceCheck = readonly [name: string, body: (signal: AbortSignal) => Promise<unknown>];

/** The same provider as two owners see it. The other owner's name begins with this one's. */
type BackendPair = Readonly<{ own: Backend; other: Backend; owner: string }>;

const POLL_EVERY_MS = 250;

function expect(condition: boolean, failure: string): void {
  if (!condition) throw new Error(failure);
}

/** Polls until the condition holds, and fails with this message if the signal aborts first. */
async function eventually(condition: () => Promise<boolean>, failure: string, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && !(await condition())) await sleep(POLL_EVERY_MS, signal);
  expect(!signal.aborted, failure);
}

/** Returns checks that take one instance through its life. They must be run in order. */
function instanceChecks({ own, other }: BackendPair, spec: InstanceSpec, zones: readonly string[]): ConformanceCheck[] {
  const { machineUid } = spec;
  async function listed(backend: Backend, signal: AbortSignal): Promise<string[]> {
    const instances = await backend.list(signal);
    return instances.filter((instance) => instance.machineUid === machineUid).map(({ id }) => id);
  }
  const isInRequestedZone = ({ zone }: Instance): boolean => spec.zone === "" || zone === spec.zone;

  let id = "";
  return [
    ["stopping an instance that never existed succeeds", (signal) => own.stop(randomUUID(), signal)],
    [
      "a start returns the instance, in the zone that was asked for",
      async (signal) => {
        const instance = await own.start(spec, signal);
        id = instance.id;
        expect(id !== "" && instance.machineUid === machineUid, "it has no id, or not the machine's uid");
        expect(isInRequestedZone(instance), `it is in the zone "${instance.zone}", not ${spec.zone}`);
      },
    ],
    [
      "a repeated start returns the same instance, also when it asks for another zone",
      async (signal) => {
        const again = await Promise.all(
          [spec.zone, zones.at(-1) ?? ""].map((zone) => own.start({ ...spec, zone }, signal)),
        );
        for (const instance of again) {
          expect(instance.id === id && isInRequestedZone(instance), `it returned ${instance.id} in "${instance.zone}"`);
        }
      },
    ],
    [
      "it is listed once",
      (signal) =>
        eventually(
          async () => (await listed(own, signal)).join() === id,
          `the list does not come to hold exactly ${id} for its machine`,
          signal,
        ),
    ],
    [
      "an owner with a longer name neither sees nor stops it",
      async (signal) => {
        expect((await listed(other, signal)).length === 0, "the other owner's list has it");
        await other.stop(machineUid, signal);
        expect((await listed(own, signal)).includes(id), "the other owner has stopped it");
      },
    ],
    [
      "a stop removes it, and can be repeated",
      async (signal) => {
        await own.stop(machineUid, signal);
        await own.stop(machineUid, signal);
        await eventually(async () => (await listed(own, signal)).length === 0, "it is still listed", signal);
      },
    ],
  ];
}

/** Returns checks that take one resource of a kind through its life. They must be run in order. */
function resourceChecks(
  { own: { resources }, other, owner }: BackendPair,
  kind: string,
  zone: string,
): ConformanceCheck[] {
  const id = idFor("oakum", owner, kind, "check");
  // The addresses are from a range that is set aside for benchmarks.
  const descriptions = {
    network: { cidr: "198.18.77.0/24", gateway: "198.18.77.1" },
    profile: { description: "oakum provider check", config: { "user.check": 'a value, with "quotes" & <marks>' } },
    volume: { machineUid: randomUUID(), size: 64 * 1024 * 1024, zone },
    balancer: { port: 8080, targetPort: 80, members: ["198.18.77.2"] },
  };
  const resource = ProviderResource.fromPartial({
    kind,
    id,
    name: "check",
    [kind]: descriptions[kind as keyof typeof descriptions],
  });
  async function count(owners: Backend["resources"], signal: AbortSignal): Promise<number> {
    const ids = (await owners?.list(kind, signal)) ?? [];
    return ids.filter((listedId) => listedId === id).length;
  }

  return [
    [
      `a ${kind} is made once, however often it is ensured`,
      async (signal) => {
        const results = [await resources?.ensure(resource, [], signal), await resources?.ensure(resource, [], signal)];
        expect(Boolean(results[0]) && results[0] === results[1], `the results were ${JSON.stringify(results)}`);
        await eventually(
          async () => (await count(resources, signal)) === 1,
          "it does not come to be listed once",
          signal,
        );
      },
    ],
    [
      `another owner neither sees nor deletes that ${kind}`,
      async (signal) => {
        expect((await count(other.resources, signal)) === 0, "the other owner's list has it");
        await other.resources?.delete(kind, id, signal);
        expect((await count(resources, signal)) === 1, "the other owner has deleted it");
      },
    ],
    [
      `deleting that ${kind} removes it, and can be repeated`,
      async (signal) => {
        await resources?.delete(kind, id, signal);
        await resources?.delete(kind, id, signal);
        await eventually(async () => (await count(resources, signal)) === 0, "it is still listed", signal);
      },
    ],
  ];
}

/**
 * Runs the checks and yields their results. Each runs whatever the earlier ones did, and the last of each series
 * removes what that series has made.
 */
export async function* checkConformance({ open, specFor, timeoutMs }: ConformanceSubject): AsyncGenerator<CheckResult> {
  const owner = `check-${randomUUID()}/prod`;
  const pair = { owner, own: await open(owner), other: await open(`${owner}2`) };
  const run = async ([name, body]: ConformanceCheck): Promise<CheckResult> => ({
    name,
    error: await withDeadline(new AbortController().signal, timeoutMs, body).then(() => "", messageOf),
  });

  let offer: DescribeResponse | undefined;
  yield await run([
    "it describes itself",
    async (signal) => {
      offer = await pair.own.describe(signal);
      const unknown = offer.resourceKinds.find((kind) => !RESOURCE_KINDS.some((known) => known === kind));
      expect(unknown === undefined, `${unknown} is none of ${RESOURCE_KINDS.join(", ")}`);
    },
  ]);
  if (offer === undefined) return;

  const { zones, resourceKinds } = offer;
  const checks = [
    ...instanceChecks(pair, specFor(randomUUID(), zones[0] ?? ""), zones),
    ...RESOURCE_KINDS.filter((kind) => resourceKinds.includes(kind)).flatMap((kind) =>
      resourceChecks(pair, kind, zones[0] ?? ""),
    ),
  ];
  for (const check of checks) yield await run(check);
}
