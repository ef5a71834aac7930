import { kinds } from "../../../libs/api/kinds.js";
import { sortedEntries } from "../../../libs/base/order.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../../client/connect.js";
import { parseLabels } from "../../client/labels.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { print } from "../../output/terminal.js";

export async function label(
  name: string,
  words: string[],
  { project, output }: ProjectOptions & OutputOptions,
): Promise<void> {
  const isRemoval = (word: string): boolean => /^[^=]+-$/.test(word);
  const set = parseLabels(words.filter((word) => !isRemoval(word)));
  const remove = words.filter(isRemoval).map((word) => word.slice(0, -1));
  const resource = kinds.host.complete(
    await withApi("host label", (api) => api.labelHost({ project, name, set, remove })),
  );
  if (output) printData(printResource({ kind: kinds.host, resource }), output);
  else print(...sortedEntries(resource.metadata.labels).map((pair) => pair.join("=")));
}
