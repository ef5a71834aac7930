import { ListRequest, type SystemServiceService } from "../../libs/api/index.js";
import { type AnyResource, findKind, fromResource, type Kind, publicKinds } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote, suggest } from "../../libs/base/text.js";
import type { Stub } from "../../libs/rpc/client.js";

export type Api = Stub<typeof SystemServiceService>;

export function kindArgument(word: string, among = publicKinds): Kind {
  const kind = findKind(word, among);
  if (kind) return kind;
  const known = among.map(({ plural }) => plural.toLowerCase());
  throw new UsageError(`${quote(word)} is not a kind; ${suggest(word, known)}`);
}

export async function listAll<T extends AnyResource>(
  api: Api,
  kind: Kind<T>,
  project: string,
  labelSelector = "",
): Promise<T[]> {
  const all: T[] = [];
  let pageToken = "";
  do {
    const page = await api.listResources({
      kind: kind.name,
      list: ListRequest.fromPartial({ project, labelSelector, pageToken }),
    });
    all.push(...page.items.map((item) => fromResource(item)?.resource as T));
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  return all;
}

export async function getOne<T extends AnyResource>(
  api: Api,
  kind: Kind<T>,
  project: string,
  name: string,
): Promise<T> {
  return fromResource(await api.getResource({ kind: kind.name, get: { project, name } }))?.resource as T;
}
