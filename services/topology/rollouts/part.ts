import { kinds } from "../../../libs/api/kinds.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import type { TopologyPart } from "../part.js";
import { rolloutController } from "./rollout-controller.js";
import { steerRollout } from "./steer.js";

export function rolloutsPart({ store }: ServiceContext): TopologyPart<"steerRollout"> {
  return {
    calls: {
      steerRollout: { access: "write", handle: async (request, { actor }) => steerRollout(store, request, actor) },
    },
    kinds: [kinds.rollout, kinds.cluster, kinds.machine],
    prepare: (term) => rolloutController(term, store),
  };
}
