import { Command } from "@commander-js/extra-typings";
import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { projectOption } from "../../program/options.js";

export const dashboardCommand = new Command("dashboard")
  .description("serve a live, read-only view of the fleet to a browser on this machine")
  .option("--listen <host:port>", "the loopback address to listen on; port 0 picks a free port", "127.0.0.1:0")
  .addOption(projectOption());

addExamples(dashboardCommand, {
  "Print an address to open in a browser": "oakum dashboard",
  "Show another project, on a port that ssh forwards": "oakum dashboard -p shop --listen 127.0.0.1:7480",
});

export type DashboardOptions = OptionsOf<typeof dashboardCommand>;
