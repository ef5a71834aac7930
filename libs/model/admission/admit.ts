import type { Entry } from "../../api/kinds.js";
import { KIND_DEFINITIONS } from "../kinds/table.js";
import { type Admission, admitKinds, type Surroundings } from "./steps.js";

/** Fills in the defaults of an apply's resources, and finds all their problems. It writes nothing. */
export function admit(input: readonly Entry[], surroundings: Surroundings): Promise<Admission> {
  return admitKinds(KIND_DEFINITIONS, input, surroundings, false);
}
