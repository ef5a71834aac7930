import type { Hook } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitHook } from "./admit.js";

export const hook: KindDefinition<Whole<Hook>> = {
  admit: admitHook,
  adminOnly: true,
  columns: ({ spec }) => ({ ADDRESS: spec.address, HOOKS: spec.hooks.join(",") }),
};
