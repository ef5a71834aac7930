import { ListRequest } from "../../../libs/api/index.js";
import { fromResource, type Kind } from "../../../libs/api/kinds.js";
import { withConnection } from "../../client/connect.js";
import { configPath } from "../../sdk/config.js";

const PATIENCE_MS = 2_000;

export type NameQuery = Readonly<{ kinds: readonly Kind[]; project: string; labelSelector?: string; label?: string }>;

/** Resources' names, or their values of one label: as many as arrive before a person would stop waiting. */
export async function namesOnServer({ kinds, project, labelSelector = "", label }: NameQuery): Promise<string[]> {
  const names: string[] = [];
  await withConnection(configPath(), async (api) => {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    for (const kind of kinds) {
      const list = ListRequest.fromPartial({ project: kind.inProject ? project : "", labelSelector });
      do {
        const page = await api.listResources({ kind: kind.name, list }, signal);
        for (const { resource } of page.items.flatMap((item) => fromResource(item) ?? []))
          names.push(label ? (resource.metadata.labels[label] ?? "") : resource.metadata.name);
        list.pageToken = page.nextPageToken;
      } while (list.pageToken !== "");
    }
    // An error would land in the middle of the line being typed, and running the command will report it.
  }).catch(() => undefined);
  return names.filter(Boolean);
}
