import { ListRequest, SystemServiceService } from "../../libs/api/index.js";
import { type AnyResource, findKind, fromResource, type Kind, publicKinds } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote, suggest } from "../../libs/base/text.js";
import { Connection, type Stub } from "../../libs/rpc/client.js";
import { startTelemetry } from "../../libs/telemetry/sdk.js";
import { inSpan } from "../../libs/telemetry/spans.js";
import { configPath, readConfig } from "./config.js";

export type Api = Stub<typeof SystemServiceService>;
export type ProjectOptions = Readonly<{ project: string }>;

export async function withConnection<T>(
  path: string,
  work: (api: Api, connection: Connection) => Promise<T>,
): Promise<T> {
  const { address, credentials } = await readConfig(path);
  const connection = new Connection(address, credentials);
  return work(connection.stub(SystemServiceService), connection).finally(() => connection.close());
}

/** Runs a command against the configured installation, as one trace. */
export async function withApi<T>(command: string, work: (api: Api, connection: Connection) => Promise<T>): Promise<T> {
  const flush = await startTelemetry("oakum-cli");
  return inSpan(`oakum ${command}`, {}, () => withConnection(configPath(), work)).finally(flush);
}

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
