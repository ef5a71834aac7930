import type { ProvisionerServiceService } from "../../../libs/api/index.js";
import type { Handlers } from "../../../libs/rpc/handlers.js";

/** The handlers of some of the service's methods. */
export type Methods<Names extends keyof ProvisionerServiceService> = Pick<Handlers<ProvisionerServiceService>, Names>;
