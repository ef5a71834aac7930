import { kinds } from "../../../libs/api/kinds.js";
import { getResource } from "../../../libs/system/reads.js";
import type { ServiceContext } from "../../../libs/system/service.js";
import type { Part } from "../part.js";

export function fleetPart({ store }: ServiceContext): Part<"steerRollout"> {
  return {
    calls: { steerRollout: { access: "write", handle: (request) => getResource(store, kinds.rollout, request) } },
    kinds: [kinds.rollout],
    prepare: () => async () => undefined,
  };
}
