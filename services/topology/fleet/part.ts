import type { ServiceContext } from "../../../libs/system/service.js";
import type { Part } from "../part.js";
import { FLEET_KINDS, rolloutController } from "./rollout-controller.js";
import { steerRollout } from "./steer.js";

export function fleetPart({ store }: ServiceContext): Part<"steerRollout"> {
  return {
    calls: {
      steerRollout: { access: "write", handle: async (request, { actor }) => steerRollout(store, request, actor) },
    },
    kinds: FLEET_KINDS,
    prepare: (term) => rolloutController(term, store),
  };
}
