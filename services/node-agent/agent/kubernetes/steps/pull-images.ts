import { rm } from "node:fs/promises";
import { join } from "node:path";
import { tryRun } from "../../../../../libs/base/programs.js";
import { causeIn } from "../kubeadm/kubeadm.js";
import { asFile, KubeadmConfig } from "../kubeadm/kubeadm-config.js";
import { writeNote } from "../kubeadm/node-notes.js";
import type { NodeStep } from "../step.js";

/**
 * Pulls the images that kubeadm's join would pull, so that the machine's turn to join is short. A pull can be
 * interrupted at no cost, so it runs outside kubeadm's unit, where no join or reset has to wait for it.
 */
export const pullImages: NodeStep = async ({ places, operation, signal }) => {
  const writer = new KubeadmConfig(operation);
  const configPath = join(places.stateDir, "pull-images.yaml");
  await writeNote(places, configPath, asFile(writer.init(), writer.cluster()));
  try {
    const pull = [places.kubeadm, "config", "images", "pull", `--config=${configPath}`] as const;
    const { code, stderr } = await tryRun(pull, { signal });
    if (code !== 0) throw new Error(`kubeadm could not pull the images: ${causeIn(stderr)}`);
  } finally {
    await rm(configPath, { force: true });
  }
};
