import { withServer } from "../../client/connect.js";
import { warn } from "../../output/terminal.js";
import { printCluster } from "./cluster.js";
import type { StatusOptions } from "./command.js";
import { printFleet } from "./fleet.js";

export function run(cluster: string | undefined, options: StatusOptions): Promise<void> {
  return withServer("status", async ({ system }) => {
    const installation = await system.describeInstallation();
    if (installation.status?.restore?.paused) {
      warn(["oakum has been restored, and this may be out of date; `oakum resume --plan` shows what differs"]);
    }

    if (cluster === undefined) await printFleet(system, installation, options);
    else await printCluster(system, cluster, options);
  });
}
