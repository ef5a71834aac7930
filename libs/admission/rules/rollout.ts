import type { Rollout } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import type { Field } from "../field.js";
import type { World } from "../world.js";
import { checkLabels } from "./metadata.js";

export function admitRollout({ spec }: Whole<Rollout>, field: Field): void {
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));
}

/** Checks it against what is stored. Returns warnings. */
export async function checkRollout(_rollout: Whole<Rollout>, _field: Field, _world: World): Promise<string[]> {
  return [];
}
