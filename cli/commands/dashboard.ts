import type { ProjectOptions } from "../client/connect.js";
import { loopbackAddress } from "../dashboard/guard.js";
import { LiveFleet } from "../dashboard/live-fleet.js";
import { serveDashboard } from "../dashboard/server.js";
import { print, tell } from "../output/terminal.js";
import { stopSignal } from "../server/cleanup.js";

export async function dashboard({ listen, project }: ProjectOptions & Readonly<{ listen: string }>): Promise<void> {
  const live = new LiveFleet(project);
  const { url, close } = await serveDashboard(live, loopbackAddress(listen));
  await live
    .run(stopSignal(), () => {
      print(url);
      tell(
        `Open this address in a browser. Whoever has it can see the project ${project}. Ctrl-C stops the dashboard.`,
      );
    })
    .finally(close);
}
