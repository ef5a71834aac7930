import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { outputOption, parseDuration, parsePositiveInteger, projectOption } from "../../program/options.js";

export const logsCommand = new Command("logs")
  .description("show the end of a host's journal; the request is recorded as an event")
  .argument("<host>", "the host's name")
  .option("-u, --unit <unit>", "show only the lines of this systemd unit")
  .option("-n, --lines <count>", "the number of lines to show, up to 5000", parsePositiveInteger, 200)
  .option("--since <duration>", "show only lines newer than this", parseDuration)
  .addOption(projectOption())
  .addOption(outputOption());

addExamples(logsCommand, {
  "Show the end of a host's journal": "oakum logs web-1",
  "Show one unit's last ten minutes": "oakum logs web-1 -u nginx --since 10m",
});

export type LogsOptions = OptionsOf<typeof logsCommand>;
