import { count } from "../../../libs/base/text.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { loadManifest } from "../../client/manifests.js";
import { printData } from "../../output/formats.js";
import { print } from "../../output/terminal.js";
import type { ValidateOptions } from "./command.js";

export async function run({ file, partial, output }: ValidateOptions): Promise<void> {
  // No server checks the files after this, so every limit is checked here, as if all the resources were new.
  const { entries } = await loadManifest(file, { partial: partial ?? false, isFirstLook: false });

  if (output) printData({ items: entries.map(printResource) }, output);
  else print(`${count(entries.length, "resource")}, no problems.`);
}
