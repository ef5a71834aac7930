import type { Entry } from "../../api/kinds.js";
import { ALL_RULES } from "./rules.js";
import { type Admission, admitKinds, type ReferenceScope } from "./steps.js";

/** Fills in the defaults of an apply's resources, and finds all their problems. It writes nothing. */
export function admit(input: readonly Entry[], scope: ReferenceScope): Promise<Admission> {
  return admitKinds(ALL_RULES, input, scope, false);
}
