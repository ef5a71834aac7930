// The agent's notes about how it has set up its node. A node that the agent did not set up has none.
import { existsSync } from "node:fs";
import { mkdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { NodeOperation } from "../../../../../libs/api/index.js";
import { readJson, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import type { NodePlaces } from "../clients/places.js";
import type { StepContext } from "../step.js";

/** The settings that were last applied to the node, including the text of their Secrets. */
export type AppliedSettings = Pick<StepContext, "operation" | "proxyEnvironment">;

export function notePaths({ stateDir }: NodePlaces): Record<"begun" | "joined" | "applied" | "undo", string> {
  return {
    /** This file holds the cluster's uid. It is written before init or join first runs. */
    begun: join(stateDir, "begun"),
    /** systemd creates this file when init or join has succeeded, even if no agent is running then. */
    joined: join(stateDir, "joined"),
    applied: join(stateDir, "applied.json"),
    undo: join(stateDir, "undo.json"),
  };
}

export async function writeNote(places: NodePlaces, path: string, text: string): Promise<void> {
  await mkdir(places.stateDir, { recursive: true, mode: 0o700 });
  await replaceFile(path, text);
}

/** Resolves to the uid of the cluster for which init or join was begun on this host, if there is one. */
export const readBegunClusterUid = (places: NodePlaces): Promise<string | undefined> =>
  unlessMissing(readFile(notePaths(places).begun, "utf8"));

export const hasKubeletIdentity = ({ folder }: NodePlaces): boolean => existsSync(join(folder, "kubelet.conf"));

/** A node that the agent did not set up has no notes, and counts as joined if its kubelet has credentials. */
export function hasJoined(places: NodePlaces): boolean {
  const { begun, joined } = notePaths(places);
  return hasKubeletIdentity(places) && (existsSync(joined) || !existsSync(begun));
}

export async function readApplied(places: NodePlaces): Promise<AppliedSettings | undefined> {
  const note = await readJson<Omit<AppliedSettings, "operation"> & { operation: string }>(notePaths(places).applied);
  return note && { ...note, operation: NodeOperation.decode(Buffer.from(note.operation, "base64")) };
}

export function recordApplied({ places, operation, proxyEnvironment }: StepContext): Promise<void> {
  const encoded = Buffer.from(NodeOperation.encode(operation).finish()).toString("base64");
  return writeNote(places, notePaths(places).applied, JSON.stringify({ operation: encoded, proxyEnvironment }));
}
