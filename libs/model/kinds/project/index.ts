import type { Project } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitProject } from "./admit.js";

export const project: KindDefinition<Whole<Project>> = {
  admit: admitProject,
  adminOnly: false,
  columns: () => ({}),
};
