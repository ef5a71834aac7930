import { type Entry, fromResource, type Kind } from "../../../libs/api/kinds.js";
import { withClient } from "../../client/connect.js";
import type { Client, SystemApi } from "../../sdk/client.js";
import { configPath } from "../../sdk/config.js";

/** A person who has pressed Tab does not wait longer than this. */
const TIMEOUT_MS = 2_000;

export type NameQuery = Readonly<{
  kinds: readonly Kind[];
  project: string;
  labelSelector?: string;
  /** If set, the values of this label are returned instead of the resources' names. */
  label?: string;
}>;

async function* listPageByPage(
  system: SystemApi,
  kind: Kind,
  query: NameQuery,
  signal: AbortSignal,
): AsyncGenerator<Entry> {
  const project = kind.inProject ? query.project : "";
  let pageToken = "";
  do {
    const list = { project, labelSelector: query.labelSelector, pageToken };
    const page = await system.listResources({ kind: kind.name, list }, { signal });
    yield* page.items.flatMap((item) => fromResource(item) ?? []);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}

/** Fetches names from the server. If it is slow or fails, this returns the names that have arrived so far. */
export async function fetchNames(query: NameQuery): Promise<string[]> {
  const names: string[] = [];

  async function collectNames({ system }: Client): Promise<void> {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    for (const kind of query.kinds) {
      for await (const { resource } of listPageByPage(system, kind, query, signal)) {
        const name = query.label ? resource.metadata.labels[query.label] : resource.metadata.name;
        if (name) names.push(name);
      }
    }
  }

  // An error message would land in the middle of the line that is being typed. Running the command will report it.
  await withClient(configPath(), collectNames).catch(() => undefined);
  return names;
}
