import type { Rollout } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { progressOf } from "../../rollout/phases.js";
import { describeTarget } from "../../rollout/targets.js";
import type { KindDefinition } from "../definition.js";
import { admitRollout, checkRollout } from "./admit.js";

export const rollout: KindDefinition<Whole<Rollout>> = {
  admit: admitRollout,
  checkAgainstOthers: checkRollout,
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
