import { type Destruction, DestructionCause } from "../../api/index.js";
import { DEFAULT_PROJECT } from "../../api/kinds.js";
import { count, listSome } from "../../base/text.js";

const formatVolumes = (names: readonly string[]): string => `volume${names.length > 1 ? "s" : ""} ${listSome(names)}`;

function describeVolumes({ cause, passedVolumes, keptVolumes }: Destruction): string[] {
  const clauses: string[] = [];
  if (passedVolumes.length > 0) clauses.push(`each successor takes over the ${formatVolumes(passedVolumes)}`);
  if (keptVolumes.length > 0) {
    const warning = cause === DestructionCause.REPLACED ? ", which cannot pass to a successor" : "";
    clauses.push(`oakum keeps the ${formatVolumes(keptVolumes)}${warning}`);
  }
  return clauses;
}

function describeCause({ cause, group, fields }: Destruction, machines: string): string {
  if (cause === DestructionCause.GROUP_REMOVED) return `removing or renaming the group ${group} destroys ${machines}`;
  if (cause === DestructionCause.SCALED_DOWN) return `shrinking the group ${group} destroys ${machines}`;
  return `changing ${fields.join(", ")} of the group ${group} replaces ${machines}`;
}

/** Describes a destruction in one line, which names up to `maxNames` machines. */
export function describeDestruction(destruction: Destruction, maxNames = 50): string {
  const { project, cluster, machines } = destruction;
  const names = machines.length > 0 ? listSome(machines, maxNames) : count(destruction.count, "machine");
  const subject = `Cluster ${project === DEFAULT_PROJECT ? cluster : `${project}/${cluster}`}`;
  return [`${subject}: ${describeCause(destruction, names)}`, ...describeVolumes(destruction)].join("; ");
}
