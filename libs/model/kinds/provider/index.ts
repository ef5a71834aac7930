import type { Provider } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { kinds } from "../../../api/kinds.js";
import { findProviderRules } from "../../providers/index.js";
import type { KindDefinition } from "../definition.js";
import { admitProvider } from "./admit.js";

export const provider: KindDefinition<Whole<Provider>> = {
  admit: admitProvider,
  async checkChange({ metadata, spec }, root, world): Promise<void> {
    const stored = await world.stored(kinds.provider, metadata.project, metadata.name);
    const storedType = stored?.spec.type;
    if (storedType && storedType !== spec.type) {
      root.at("spec", "type").report(`cannot be changed from ${storedType}; declare another Provider and move to it`);
    } else if (stored) {
      findProviderRules(spec)?.checkChange?.(spec, stored, root.at("spec", spec.type));
    }
  },
  adminOnly: true,
  columns: ({ spec, status }) => ({ TYPE: spec.type, ZONES: status.zones.join(",") }),
};
