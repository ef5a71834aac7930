import type { GitSource } from "../../libs/api/index.js";
import { declaredKinds, type Entry, kinds, toResource, type Whole } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { listSome } from "../../libs/base/text.js";
import { type Api, getOne, listAll } from "./resources.js";

/** With no name, the project's only one. */
export async function findSource(api: Api, project: string, name: string | undefined): Promise<Whole<GitSource>> {
  if (name !== undefined) return getOne(api, kinds.gitSource, project, name);
  const [first, ...others] = await listAll(api, kinds.gitSource, project);
  if (first === undefined) throw new UsageError(`the project ${project} has no GitSource; apply one`);
  if (others.length === 0) return first;
  throw new UsageError(`name one of the sources ${listSome([first, ...others].map(({ metadata }) => metadata.name))}`);
}

export async function pauseSource(api: Api, source: Whole<GitSource>, paused: boolean): Promise<void> {
  const resource = { ...source, spec: { ...source.spec, paused } };
  await api.apply({ resources: [toResource({ kind: kinds.gitSource, resource })], matchGenerations: true });
}

/** Without its Project. */
export async function ownedBy(api: Api, { metadata }: Whole<GitSource>): Promise<Entry[]> {
  const lists = await Promise.all(
    declaredKinds
      .filter(({ inProject }) => inProject)
      .map(async (kind) => (await listAll(api, kind, metadata.project)).map((resource) => ({ kind, resource }))),
  );
  return lists.flat().filter(({ resource }) => resource.metadata.source?.uid === metadata.uid);
}
