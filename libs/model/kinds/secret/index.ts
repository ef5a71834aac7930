import type { Secret } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitSecret } from "./admit.js";
import { checkSecretChange } from "./check-change.js";

export const secret: KindDefinition<Whole<Secret>> = {
  admit: admitSecret,
  checkChange: checkSecretChange,
  adminOnly: false,
  columns: ({ status }) => ({ KEYS: status.keys.join(",") }),
};
