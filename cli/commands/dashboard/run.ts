import { loopbackAddress } from "../../dashboard/guard.js";
import { LiveFleet } from "../../dashboard/live-fleet.js";
import { serveDashboard } from "../../dashboard/server.js";
import { print, printNote } from "../../output/terminal.js";
import { stopSignal } from "../../server/cleanup.js";
import type { DashboardOptions } from "./command.js";

export async function run({ listen, project }: DashboardOptions): Promise<void> {
  const fleet = new LiveFleet(project);
  const { url, close } = await serveDashboard(fleet, loopbackAddress(listen));

  function printAddress(): void {
    print(url);
    printNote(
      `Open this address in a browser. Whoever has it can see the project ${project}. Ctrl-C stops the dashboard.`,
    );
  }

  await fleet.run(stopSignal(), printAddress).finally(close);
}
