import type { Project } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { nearest, quote } from "../../../base/text.js";
import type { AdmissionWorld } from "../../rules/world.js";

/** Values may be declared before their host enrols, so a name that no host has is only worth a warning. */
export async function warnOfUnknownHosts({ metadata, spec }: Whole<Project>, world: AdmissionWorld): Promise<void> {
  const named = Object.keys(spec.hostValues);
  if (named.length === 0 || !world.hasServer) return;
  const known = [
    ...(await world.names(kinds.host, metadata.name)),
    ...(await world.names(kinds.machine, metadata.name)),
  ];
  for (const name of named.filter((each) => !known.includes(each))) {
    const guess = nearest(name, known);
    const advice = guess ? `did you mean ${quote(guess)}?` : "they apply once it enrols";
    world.warnings.push(`Project ${metadata.name} has hostValues for ${name}, which is no host of its own; ${advice}`);
  }
}
