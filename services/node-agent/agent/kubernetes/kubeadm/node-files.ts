// Writes the files that a cluster class declares for a node.
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { type Bootstrap, HostProfileSpec } from "../../../../../libs/api/index.js";
import { replaceFile } from "../../../../../libs/base/files.js";
import type { DriverPlan } from "../../drivers/driver.js";
import { filesDriver } from "../../drivers/files/files.js";
import type { HostSystem } from "../../system/host-system.js";
import type { StepContext } from "../step.js";
import { PATCHES } from "./kubeadm-config.js";

export const KUBELET_PATCH = join(PATCHES, "kubeletconfiguration+merge.json");

/** Plans the class's files with the files driver, and keeps only the steps that a user would see as a change. */
export async function planClassFiles(system: HostSystem, bootstrap: Bootstrap | undefined): Promise<DriverPlan> {
  const state = HostProfileSpec.fromPartial({ files: bootstrap?.files });
  const plan = await filesDriver(system).plan({
    state,
    clusterAddresses: [],
    selectedAddresses: {},
    proxyEnvironment: {},
  });
  return { ...plan, steps: plan.steps.filter(({ quiet }) => !quiet) };
}

/** Writes the class's files and its kubelet patch. Resolves to the paths of the class's files that have changed. */
export async function writeClassFiles({ system, state, operation: { bootstrap } }: StepContext): Promise<string[]> {
  const disputed = Object.keys(bootstrap?.files ?? {}).find((path) => Object.hasOwn(state.files, path));
  if (disputed) throw new Error(`${disputed} is in bootstrap.files and in one of the host's profiles; remove one`);
  const { steps, blocked = [] } = await planClassFiles(system, bootstrap);
  const [obstacle] = blocked;
  if (obstacle) throw new Error(`${obstacle.target}: ${obstacle.message}`);
  for (const step of steps) await step.apply(steps);

  await mkdir(PATCHES, { recursive: true });
  if (Object.keys(bootstrap?.kubelet ?? {}).length === 0) await rm(KUBELET_PATCH, { force: true });
  else await replaceFile(KUBELET_PATCH, JSON.stringify(bootstrap?.kubelet));
  return steps.map(({ target }) => target);
}
