import { kinds } from "../../../libs/api/kinds.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import type { Part } from "../part.js";
import { rolloutController } from "./rollout-controller.js";
import { steerRollout } from "./steer.js";

export function fleetPart({ store }: ServiceContext): Part<"steerRollout"> {
  return {
    calls: {
      steerRollout: { access: "write", handle: async (request, { actor }) => steerRollout(store, request, actor) },
    },
    kinds: [kinds.rollout, kinds.cluster, kinds.machine],
    prepare: (term) => rolloutController(term, store),
  };
}
