import type { Project } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitProject } from "./admit.js";
import { warnOfUnknownHosts } from "./host-values.js";

export const project: KindDefinition<Whole<Project>> = {
  admit: admitProject,
  checkAgainstOthers: (resource, _root, world) => warnOfUnknownHosts(resource, world),
  adminOnly: false,
  columns: () => ({}),
};
