import assert from "node:assert/strict";
import { test } from "node:test";
import { pino } from "pino";
import { isCurrent, isReady } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { stopper } from "../../../libs/base/waiting.js";
import { lead } from "../../../libs/controller/leadership.js";
import { Store } from "../../../libs/store/store.js";
import { create, update } from "../../../libs/store/writes.js";
import { eventually } from "../../../test/support/eventually.js";
import { startPostgres } from "../../../test/support/postgres.js";
import { providerController } from "./provider-controller.js";

const KEY = "default/lab";

/** Stands in for providers that offer the zones of their own spec. */
const providers = {
  driverOf: () => ({}),
  open: async ({ spec }) => ({ describe: async () => ({ zones: spec.zones, resourceKinds: [] }) }),
  findHubProblem: async () => undefined,
  findAgentPackageProblem: async () => undefined,
};

test("a Provider that is edited just as its offer is stored is described again at once", async (t) => {
  const server = await startPostgres();
  const store = await Store.open(await server.newDatabase());
  const declared = { metadata: { name: "lab", project: "default" }, spec: { type: "simulated", zones: ["a"] } };
  await store.commit({ writes: [create(kinds.provider, declared)] });

  let stored = () => undefined;
  function prepare(term) {
    stored = () => term.cache.get(kinds.provider, KEY);
    async function commitAndEdit(transaction) {
      await term.commit(transaction);
      const provider = stored();
      if (!isReady(provider) || provider.metadata.generation > 1) return;
      await term.commit({ writes: [update(kinds.provider, provider, { spec: { ...provider.spec, zones: ["b"] } })] });
    }
    return providerController({ ...term, commit: commitAndEdit }, providers).run;
  }

  const stopping = stopper();
  const options = { store, log: pino({ level: "silent" }), service: "test", holder: "test", prepare };
  const leading = lead({ ...options, kinds: [kinds.provider, kinds.machine] }, stopping.signal);
  t.after(async () => {
    stopping.abort();
    await leading;
    await store.close();
    await server.stop();
  });

  // This gives up well before the description that is made every minute.
  await eventually(() => assert.deepEqual(stored()?.status.zones, ["b"]));
  assert.ok(isReady(stored()) && isCurrent(stored()));
});
