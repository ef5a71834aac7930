import { kinds } from "../../../libs/api/kinds.js";
import { sortedEntries } from "../../../libs/base/order.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { parseLabels } from "../../client/labels.js";
import { printData } from "../../output/formats.js";
import { printLines } from "../../output/terminal.js";
import type { LabelOptions } from "./command.js";

/** A word of the form `KEY-` removes a label. */
function isRemoval(word: string): boolean {
  return /^[^=]+-$/.test(word);
}

export async function labelHost(name: string, words: string[], { project, output }: LabelOptions): Promise<void> {
  const set = parseLabels(words.filter((word) => !isRemoval(word)));
  const remove = words.filter(isRemoval).map((word) => word.slice(0, -1));

  const response = await withServer("host label", ({ system }) => system.labelHost({ project, name, set, remove }));
  const host = kinds.host.complete(response);
  if (output) printData(printResource({ kind: kinds.host, resource: host }), output);
  else printLines(sortedEntries(host.metadata.labels).map(([key, value]) => `${key}=${value}`));
}
