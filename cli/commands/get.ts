import type { Entry, Kind } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { follow } from "../client/follow.js";
import { type Api, getOne, kindArgument, listAll } from "../client/resources.js";
import { columnsOf, rowsOf } from "../output/columns.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { outputEnded } from "../output/standard-streams.js";
import { print, table, tell } from "../output/terminal.js";

type GetOptions = ProjectOptions & OutputOptions & Readonly<{ selector?: string; watch?: boolean }>;

async function showList(api: Api, kind: Kind, { project, selector, output }: GetOptions): Promise<void> {
  const entries = (await listAll(api, kind, project, selector)).map((resource) => ({ kind, resource }));
  if (output) printData({ items: entries.map(printResource) }, output);
  else if (entries.length === 0) tell(`No ${kind.plural.toLowerCase()}${selector ? " match" : ""}.`);
  else for (const line of table(rowsOf(entries))) print(line);
}

async function watch(api: Api, kind: Kind, name: string | undefined, options: GetOptions): Promise<void> {
  const query = { kinds: [kind], project: options.project, labelSelector: options.selector ?? "" };
  const isWanted = ({ resource }: Entry): boolean => name === undefined || resource.metadata.name === name;
  let headings: string[] | undefined;
  for await (const view of follow(api, query, outputEnded)) {
    const changed = view.changed.filter(isWanted);
    const removed = view.removed.filter(isWanted);
    if (options.output) {
      for (const entry of changed) printData(printResource(entry), options.output, { stream: true });
      for (const entry of removed)
        printData({ ...printResource(entry), removed: true }, options.output, { stream: true });
      continue;
    }
    const rows = [...changed.map(columnsOf), ...removed.map((entry) => ({ ...columnsOf(entry), STATE: "Removed" }))];
    if (rows[0] === undefined) continue;
    const isFirst = headings === undefined;
    headings ??= Object.keys(rows[0]);
    for (const line of table([headings, ...rows.map((row) => Object.values(row))]).slice(isFirst ? 0 : 1)) print(line);
  }
}

export async function get(word: string, name: string | undefined, options: GetOptions): Promise<void> {
  const kind = kindArgument(word);
  if (name !== undefined && options.selector) throw new UsageError("give a name or a selector, not both");
  await withApi("get", async (api) => {
    if (options.watch) return watch(api, kind, name, options);
    if (name === undefined) return showList(api, kind, options);
    const entry = { kind, resource: await getOne(api, kind, options.project, name) };
    if (options.output) printData(printResource(entry), options.output);
    else print(...table(rowsOf([entry])));
  });
}
