import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec } from "../../../../../libs/api/index.js";
import { simulatedSystem } from "../../system/simulated-system.js";
import { modulesDriver } from "./modules.js";

test("the package with a kernel's extra modules is installed only when br_netfilter is in it", async () => {
  const system = await simulatedSystem("rocky");
  const installed = [];
  const packages = {
    ...system.packages,
    extraModules: { name: "kernel-modules-extra", version: "6.12" },
    commit: async ({ install: [{ name, version }] }) => installed.push(`${name}-${version}`),
  };
  const kernel = {
    missingModules: async (names) => names,
    async loadModule(name) {
      if (name === "br_netfilter" && installed.length > 0) return;
      throw new Error(`modprobe: FATAL: Module ${name} not found in directory /lib/modules/6.12`);
    },
  };
  const state = HostProfileSpec.fromPartial({ modules: ["misspelt", "br_netfilter"] });
  const [misspelt, bridge] = (await modulesDriver({ ...system, kernel, packages }).plan({ state })).steps;
  await assert.rejects(misspelt.apply(), /misspelt not found/);
  assert.deepEqual(installed, []);
  await bridge.apply();
  assert.deepEqual(installed, ["kernel-modules-extra-6.12"]);
});
