// What the agent remembers of how it has set up its node. A node that it did not set up has none of this.
import { existsSync } from "node:fs";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { NodeOperation } from "../../../../../libs/api/index.js";
import { readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import type { NodePlaces } from "../clients/places.js";
import type { StepContext } from "../step.js";

/** The settings that are in place, with the text of their Secrets. */
export type Applied = Pick<StepContext, "operation" | "proxyEnvironment">;

export function notePaths({ stateDir }: NodePlaces): Record<"begun" | "joined" | "applied" | "undo", string> {
  return {
    /** Holds the cluster's uid from before init or join first runs. */
    begun: join(stateDir, "begun"),
    /** Made by systemd when that has succeeded, so also while no agent runs. */
    joined: join(stateDir, "joined"),
    applied: join(stateDir, "applied.json"),
    undo: join(stateDir, "undo.json"),
  };
}

export async function writeNote(places: NodePlaces, path: string, text: string): Promise<void> {
  await mkdir(places.stateDir, { recursive: true, mode: 0o700 });
  await replaceFile(path, text);
}

export const begunFor = (places: NodePlaces): Promise<string | undefined> =>
  unlessMissing(readFile(notePaths(places).begun, "utf8"));

export const hasKubeletIdentity = ({ folder }: NodePlaces): boolean => existsSync(join(folder, "kubelet.conf"));

export function hasJoined(places: NodePlaces): boolean {
  const { begun, joined } = notePaths(places);
  return hasKubeletIdentity(places) && (existsSync(joined) || !existsSync(begun));
}

export async function readApplied(places: NodePlaces): Promise<Applied | undefined> {
  const note = await readJson<Omit<Applied, "operation"> & { operation: string }>(notePaths(places).applied);
  return note && { ...note, operation: NodeOperation.decode(Buffer.from(note.operation, "base64")) };
}

export function noteApplied({ places, operation, proxyEnvironment }: StepContext): Promise<void> {
  const encoded = Buffer.from(NodeOperation.encode(operation).finish()).toString("base64");
  return writeNote(places, notePaths(places).applied, JSON.stringify({ operation: encoded, proxyEnvironment }));
}
