import type { RequestListener } from "node:http";
import type { PlanResponse } from "../../api/index.js";
import type { LeaderOptions } from "../../controller/leadership.js";
import type { Implementation } from "../../rpc/handlers.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import type { Installation } from "../installation/installation.js";
import type { Peers } from "../peers.js";
import type { Proposal } from "../resources/apply.js";

/** What a process gives each service that it runs. */
export type ServiceContext = Readonly<{
  store: Store;
  installation: Installation;
  peers: Peers;
  log: Logger;
  dataDir: string;
}>;

/** What a service gives the process that runs it. */
export type Service = Readonly<{
  implementations: readonly Implementation[];
  controllers: Pick<LeaderOptions, "kinds" | "prepare">;
  /** Served to callers with no client certificate, on a listener of its own. */
  public?: Readonly<{ implementations: readonly Implementation[]; onRequest: RequestListener }>;
  planner?: Planner;
  /** Work for as long as the process runs, whether or not it leads. */
  run?(signal: AbortSignal): Promise<void>;
}>;

/** What only the topology service can work out. */
export interface Planner {
  preview(proposal: Proposal, signal: AbortSignal): Promise<PlanResponse>;
  /** Names the machines that would be destroyed in the groups that shrink. */
  forecastShrinking(proposal: Proposal): Promise<void>;
}
