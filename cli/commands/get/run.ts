import { type Entry, type Kind, kinds } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { follow, type WatchedView } from "../../client/follow.js";
import { getOne, kindArgument, listAll, toEntries } from "../../client/resources.js";
import { columnsOf, rowsOf } from "../../output/columns.js";
import { type DataFormat, printData } from "../../output/formats.js";
import { outputEnded } from "../../output/standard-streams.js";
import { printLines, printNote, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { GetOptions } from "./command.js";
import { printEffectiveProfile } from "./effective.js";

type ResourceChanges = Pick<WatchedView, "changed" | "removed">;

async function printOne(system: SystemApi, kind: Kind, name: string, { project, output }: GetOptions): Promise<void> {
  const entry = { kind, resource: await getOne(system, kind, project, name) };
  if (output) printData(printResource(entry), output);
  else printLines(table(rowsOf([entry])));
}

async function printList(system: SystemApi, kind: Kind, { project, selector, output }: GetOptions): Promise<void> {
  const entries = toEntries(kind, await listAll(system, kind, project, selector));
  if (output) printData({ items: entries.map(printResource) }, output);
  else if (entries.length > 0) printLines(table(rowsOf(entries)));
  else printNote(`No ${kind.plural.toLowerCase()}${selector ? " match" : ""}.`);
}

function printChangesAsData({ changed, removed }: ResourceChanges, format: DataFormat): void {
  for (const entry of changed) printData(printResource(entry), format, { stream: true });
  for (const entry of removed) printData({ ...printResource(entry), removed: true }, format, { stream: true });
}

/** Returns a function that prints changes as rows of a table. The headings are printed once, above the first rows. */
function createTablePrinter(): (changes: ResourceChanges) => void {
  let headings: string[] | undefined;

  return ({ changed, removed }) => {
    const rows = [...changed.map(columnsOf), ...removed.map((entry) => ({ ...columnsOf(entry), STATE: "Removed" }))];
    if (rows[0] === undefined) return;

    const hasPrintedHeadings = headings !== undefined;
    headings ??= Object.keys(rows[0]);
    // The headings are laid out every time, so that no column is narrower than its heading.
    const lines = table([headings, ...rows.map((row) => Object.values(row))]);
    printLines(hasPrintedHeadings ? lines.slice(1) : lines);
  };
}

async function watch(system: SystemApi, kind: Kind, name: string | undefined, options: GetOptions): Promise<void> {
  const { project, selector, output } = options;
  const isWanted = ({ resource }: Entry): boolean => name === undefined || resource.metadata.name === name;
  const printRows = createTablePrinter();

  for await (const view of follow(system, { kinds: [kind], project, labelSelector: selector }, outputEnded)) {
    const changes = { changed: view.changed.filter(isWanted), removed: view.removed.filter(isWanted) };
    if (output) printChangesAsData(changes, output);
    else printRows(changes);
  }
}

export async function run(kindWord: string, name: string | undefined, options: GetOptions): Promise<void> {
  const kind = kindArgument(kindWord);
  if (name !== undefined && options.selector) throw new UsageError("give a name or a selector, not both");

  if (options.effective) {
    if (kind !== kinds.host || name === undefined || options.watch)
      throw new UsageError("--effective is for one host, without --watch: oakum get host NAME --effective");
    return printEffectiveProfile(name, options);
  }
  await withServer("get", ({ system }) => {
    if (options.watch) return watch(system, kind, name, options);
    return name === undefined ? printList(system, kind, options) : printOne(system, kind, name, options);
  });
}
