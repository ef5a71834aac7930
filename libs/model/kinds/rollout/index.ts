import type { Rollout } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { progressOf } from "../../rollout/phases.js";
import { describeTarget } from "../../rollout/targets.js";
import type { KindDefinition } from "../definition.js";
import { admitRollout, checkRollout } from "./admit.js";

export const rollout: KindDefinition<Whole<Rollout>> = {
  admit: admitRollout,
  async checkAgainstOthers(resource, root, world): Promise<void> {
    world.warnings.push(...(await checkRollout(resource, root.at("spec"), world)));
  },
  adminOnly: false,
  columns({ spec, status }) {
    const { arrived, total, waves } = progressOf(status);
    return {
      TARGET: describeTarget(spec),
      WAVE: waves > 0 ? `${status.wave}/${waves}` : "",
      CLUSTERS: `${arrived}/${total}`,
    };
  },
};
