import { count } from "../../libs/base/text.js";
import { readSources } from "../../libs/model/manifest/files.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { type FileOptions, manifestWith } from "../client/manifests.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print } from "../output/terminal.js";

export async function validate(options: FileOptions & OutputOptions & Readonly<{ partial?: boolean }>): Promise<void> {
  // No server follows, so every limit is checked here, as for resources that are new.
  const reading = { partial: options.partial ?? false, isFirstLook: false };
  const { entries } = await manifestWith(await readSources(options.file), reading);
  if (options.output) printData({ items: entries.map(printResource) }, options.output);
  else print(`${count(entries.length, "resource")}, no problems.`);
}
