import type { GitSource } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { kinds } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitGitSource } from "./admit.js";

export const gitSource: KindDefinition<Whole<GitSource>> = {
  admit: admitGitSource,
  // A manifest that leaves `paused` out does not resume a paused source.
  async checkChange({ metadata, spec }, _root, world): Promise<void> {
    if (!world.hasServer) return;
    spec.paused ??= (await world.stored(kinds.gitSource, metadata.project, metadata.name))?.spec.paused;
    spec.paused ||= undefined;
  },
  adminOnly: true,
  columns: ({ spec, status }) => ({ URL: spec.url, BRANCH: spec.branch, COMMIT: status.appliedCommit.slice(0, 8) }),
};
