import { type Destruction, DestructionCause } from "../../api/index.js";
import { DEFAULT_PROJECT } from "../../api/kinds.js";
import { count, listSome } from "../../base/text.js";

const volumesNamed = (names: readonly string[]): string => `volume${names.length > 1 ? "s" : ""} ${listSome(names)}`;

function fateOfVolumes({ cause, passedVolumes, keptVolumes }: Destruction): string[] {
  const fates: string[] = [];
  if (passedVolumes.length > 0) fates.push(`each successor takes over the ${volumesNamed(passedVolumes)}`);
  if (keptVolumes.length > 0) {
    const warning = cause === DestructionCause.REPLACED ? ", which cannot pass to a successor" : "";
    fates.push(`oakum keeps the ${volumesNamed(keptVolumes)}${warning}`);
  }
  return fates;
}

function whatHappens({ cause, group, fields }: Destruction, machines: string): string {
  if (cause === DestructionCause.GROUP_REMOVED) return `removing or renaming the group ${group} destroys ${machines}`;
  if (cause === DestructionCause.SCALED_DOWN) return `shrinking the group ${group} destroys ${machines}`;
  return `changing ${fields.join(", ")} of the group ${group} replaces ${machines}`;
}

/** One line, which names up to `maxNames` machines. */
export function describeDestruction(destruction: Destruction, maxNames = 50): string {
  const { project, cluster, machines } = destruction;
  const names = machines.length > 0 ? listSome(machines, maxNames) : count(destruction.count, "machine");
  const subject = `Cluster ${project === DEFAULT_PROJECT ? cluster : `${project}/${cluster}`}`;
  return [`${subject}: ${whatHappens(destruction, names)}`, ...fateOfVolumes(destruction)].join("; ");
}
