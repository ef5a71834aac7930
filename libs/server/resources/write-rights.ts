import { Role } from "../../api/index.js";
import type { Entry, Kind } from "../../api/kinds.js";
import { isAdminOnly } from "../../model/kinds/table.js";
import type { Rights } from "../../rpc/access.js";

type Named = Readonly<{ project: string; name: string }>;

/** A Project is in itself. */
export const homeOf = (kind: Kind, { project, name }: Named): string => (kind.inProject ? project : name);

/** Checked before admission, whose answers tell of what the project holds. */
export function requireMayPropose(rights: Rights, { kind, resource: { metadata } }: Entry): void {
  rights.require(Role.OPERATOR, homeOf(kind, metadata), `applying a ${kind.name}`);
}

/** Only for what changes, so that an operator can apply files that also hold the Provider as it stands. */
export function requireMayChange(
  rights: Rights,
  kind: Kind,
  target: Named,
  how: "creating" | "changing" | "deleting",
): void {
  const what = `${how} ${kind.name} ${target.name}`;
  if (isAdminOnly(kind) || (!kind.inProject && how !== "changing")) rights.requireInstallationAdmin(what);
  else rights.require(kind.inProject ? Role.OPERATOR : Role.ADMIN, homeOf(kind, target), what);
}
