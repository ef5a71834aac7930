// Reads resources of any kind through the system API.

import { ListRequest } from "../../libs/api/index.js";
import { type AnyResource, type Entry, findKind, fromResource, type Kind, publicKinds } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote, suggest } from "../../libs/base/text.js";
import type { SystemApi } from "../sdk/client.js";

/** Finds the kind that a word on the command line names. If there is none, the error suggests a similar word. */
export function kindArgument(word: string, candidates = publicKinds): Kind {
  const kind = findKind(word, candidates);
  if (kind) return kind;

  const knownWords = candidates.map(({ plural }) => plural.toLowerCase());
  throw new UsageError(`${quote(word)} is not a kind; ${suggest(word, knownWords)}`);
}

/** Lists a kind's resources in a project, reading every page. */
export async function listAll<T extends AnyResource>(
  system: SystemApi,
  kind: Kind<T>,
  project: string,
  labelSelector = "",
): Promise<T[]> {
  const resources: T[] = [];
  let pageToken = "";
  do {
    const list = ListRequest.fromPartial({ project, labelSelector, pageToken });
    const page = await system.listResources({ kind: kind.name, list });
    resources.push(...page.items.map((item) => fromResource(item)?.resource as T));
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  return resources;
}

export async function getOne<T extends AnyResource>(
  system: SystemApi,
  kind: Kind<T>,
  project: string,
  name: string,
): Promise<T> {
  const response = await system.getResource({ kind: kind.name, get: { project, name } });
  return fromResource(response)?.resource as T;
}

/** Pairs each resource with its kind. */
export function toEntries(kind: Kind, resources: readonly AnyResource[]): Entry[] {
  return resources.map((resource) => ({ kind, resource }));
}
