// What every backend must do. `oakum provider check` and the tests of the built-in providers run this same suite.
import { randomUUID } from "node:crypto";
import { type DescribeResponse, type InstanceSpec, ProviderResource } from "../../../libs/api/index.js";
import { type Backend, RESOURCE_KINDS } from "../../../libs/backends/backend.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sleep, withDeadline } from "../../../libs/base/waiting.js";
import { idFor } from "../graph/graph.js";

export type Subject = Readonly<{
  open(owner: string): Promise<Backend>;
  specFor(machineUid: string, zone: string): InstanceSpec;
  /** For each check, which includes waiting for a list that lags. */
  timeoutMs: number;
}>;

/** `error` is empty if it passed. */
export type CheckResult = Readonly<{ name: string; error: string }>;
type Check = readonly [name: string, body: (signal: AbortSignal) => Promise<unknown>];
type Pair = Readonly<{ own: Backend; other: Backend; owner: string }>;

function expect(holds: boolean, otherwise: string): void {
  if (!holds) throw new Error(otherwise);
}

async function soon(holds: () => Promise<boolean>, otherwise: string, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && !(await holds())) await sleep(250, signal);
  expect(!signal.aborted, otherwise);
}

function instanceChecks({ own, other }: Pair, spec: InstanceSpec, zones: readonly string[]): Check[] {
  const { machineUid } = spec;
  const listed = async (backend: Backend, signal: AbortSignal): Promise<string[]> =>
    (await backend.list(signal)).filter((instance) => instance.machineUid === machineUid).map(({ id }) => id);
  let id = "";
  return [
    ["stopping an instance that never existed succeeds", (signal) => own.stop(randomUUID(), signal)],
    [
      "a start returns the instance, in the zone that was asked for",
      async (signal) => {
        const instance = await own.start(spec, signal);
        id = instance.id;
        expect(id !== "" && instance.machineUid === machineUid, "it has no id, or not the machine's uid");
        expect(
          spec.zone === "" || instance.zone === spec.zone,
          `it is in the zone "${instance.zone}", not ${spec.zone}`,
        );
      },
    ],
    [
      "a repeated start returns the same instance, also when it asks for another zone",
      async (signal) => {
        const again = await Promise.all(
          [spec.zone, zones.at(-1) ?? ""].map((zone) => own.start({ ...spec, zone }, signal)),
        );
        for (const instance of again)
          expect(
            instance.id === id && (spec.zone === "" || instance.zone === spec.zone),
            `it returned ${instance.id} in "${instance.zone}"`,
          );
      },
    ],
    [
      "it is listed once",
      (signal) =>
        soon(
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
        await soon(async () => (await listed(own, signal)).length === 0, "it is still listed", signal);
      },
    ],
  ];
}

function resourceChecks({ own: { resources }, other, owner }: Pair, kind: string, zone: string): Check[] {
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
  const count = async (of: Backend["resources"], signal: AbortSignal): Promise<number> =>
    ((await of?.list(kind, signal)) ?? []).filter((listed) => listed === id).length;
  return [
    [
      `a ${kind} is made once, however often it is ensured`,
      async (signal) => {
        const results = [await resources?.ensure(resource, [], signal), await resources?.ensure(resource, [], signal)];
        expect(Boolean(results[0]) && results[0] === results[1], `the results were ${JSON.stringify(results)}`);
        await soon(async () => (await count(resources, signal)) === 1, "it does not come to be listed once", signal);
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
        await soon(async () => (await count(resources, signal)) === 0, "it is still listed", signal);
      },
    ],
  ];
}

/** Every check runs, whatever the earlier ones did, and the last of each series removes what it made. */
export async function* checkConformance({ open, specFor, timeoutMs }: Subject): AsyncGenerator<CheckResult> {
  const owner = `check-${randomUUID()}/prod`;
  const pair = { owner, own: await open(owner), other: await open(`${owner}2`) };
  const run = async ([name, body]: Check): Promise<CheckResult> => ({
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
