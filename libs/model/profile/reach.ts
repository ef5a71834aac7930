import type { Host, HostProfile } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels } from "../../api/labels.js";

/** Whether a profile applies to a host, by name or by its selector. */
export function reaches({ metadata, spec }: Whole<HostProfile>, host: Whole<Host>): boolean {
  if (host.spec.profiles.includes(metadata.name) || host.spec.machineProfiles.includes(metadata.name)) return true;
  return spec.selector !== undefined && hasLabels(host.metadata.labels, spec.selector.matchLabels);
}
