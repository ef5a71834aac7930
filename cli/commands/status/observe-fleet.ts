import { kinds } from "../../../libs/api/kinds.js";
import { type Api, listAll } from "../../client/resources.js";
import type { Observed } from "./summary.js";

/** Reads the rest of what a summary needs. A project's viewer may make every one of these calls. */
export async function observeFleet(
  api: Api,
  project: string,
  known: Pick<Observed, "clusters" | "hosts" | "installation">,
): Promise<Observed> {
  const [deployments, pools, classes, rollouts, gitSources, { items: identities }] = await Promise.all([
    listAll(api, kinds.machineDeployment, project),
    listAll(api, kinds.machinePool, project),
    listAll(api, kinds.clusterClass, project),
    listAll(api, kinds.rollout, project),
    listAll(api, kinds.gitSource, project),
    api.listIdentities({}),
  ]);
  return { ...known, workerGroups: [...deployments, ...pools], classes, rollouts, gitSources, identities };
}
