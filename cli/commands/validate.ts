import { count } from "../../libs/base/text.js";
import { printResource } from "../../libs/manifest/print.js";
import { type FileOptions, loadManifest } from "../client/manifests.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print } from "../output/terminal.js";

export async function validate(options: FileOptions & OutputOptions & Readonly<{ partial?: boolean }>): Promise<void> {
  const { entries } = await loadManifest(options, options.partial ?? false);
  if (options.output) printData({ items: entries.map(printResource) }, options.output);
  else print(`${count(entries.length, "resource")}, no problems.`);
}
