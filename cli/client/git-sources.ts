import type { GitSource } from "../../libs/api/index.js";
import { declaredKinds, type Entry, kinds, toResource, type Whole } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { listSome } from "../../libs/base/text.js";
import type { SystemApi } from "../sdk/client.js";
import { getOne, listAll, toEntries } from "./resources.js";

/** Reads the named GitSource. If no name is given, the project must have exactly one. */
export async function findSource(
  system: SystemApi,
  project: string,
  name: string | undefined,
): Promise<Whole<GitSource>> {
  if (name !== undefined) return getOne(system, kinds.gitSource, project, name);

  const sources = await listAll(system, kinds.gitSource, project);
  const [source] = sources;
  if (source === undefined) throw new UsageError(`the project ${project} has no GitSource; apply one`);
  if (sources.length > 1) {
    throw new UsageError(`name one of the sources ${listSome(sources.map(({ metadata }) => metadata.name))}`);
  }
  return source;
}

export async function setSourcePaused(system: SystemApi, source: Whole<GitSource>, paused: boolean): Promise<void> {
  const resource = { ...source, spec: { ...source.spec, paused } };
  await system.apply({ resources: [toResource({ kind: kinds.gitSource, resource })], matchGenerations: true });
}

/** Lists the stored resources that a source owns, except its Project. */
export async function listOwnedBy(system: SystemApi, { metadata }: Whole<GitSource>): Promise<Entry[]> {
  const projectKinds = declaredKinds.filter(({ inProject }) => inProject);
  const lists = await Promise.all(
    projectKinds.map(async (kind) => toEntries(kind, await listAll(system, kind, metadata.project))),
  );
  return lists.flat().filter(({ resource }) => resource.metadata.source?.uid === metadata.uid);
}
