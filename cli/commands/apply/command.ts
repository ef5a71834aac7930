import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { allowDestroyOption, filesOption, outputOption, timeoutOption } from "../../program/options.js";

export const applyCommand = new Command("apply")
  .description("store manifests on the server; if one is refused, none is stored")
  .addOption(filesOption())
  .addOption(outputOption())
  .addOption(allowDestroyOption())
  .option("--wait", "show progress until the resources have converged")
  .addOption(timeoutOption());

addExamples(applyCommand, {
  "Store the manifests, and return at once": "oakum apply -f fleet/",
  "Wait up to half an hour for them to converge": "oakum apply -f fleet/ --wait --timeout 30m",
});

export type ApplyOptions = OptionsOf<typeof applyCommand>;
