import { Role } from "../../api/index.js";
import type { Entry, Kind } from "../../api/kinds.js";
import { isAdminOnly } from "../../model/kinds/table.js";
import type { Rights } from "../../rpc/access.js";

type ResourceName = Readonly<{ project: string; name: string }>;

/** Returns the project whose roles govern a resource. A Project is governed by its own. */
export const homeOf = (kind: Kind, { project, name }: ResourceName): string => (kind.inProject ? project : name);

/** This is checked before admission, because admission's errors reveal what the project holds. */
export function requireMayPropose(rights: Rights, { kind, resource: { metadata } }: Entry): void {
  rights.require(Role.OPERATOR, homeOf(kind, metadata), `applying a ${kind.name}`);
}

/** This is checked only for what changes, so that an operator can apply files that also hold an unchanged Provider. */
export function requireMayChange(
  rights: Rights,
  kind: Kind,
  target: ResourceName,
  how: "creating" | "changing" | "deleting",
): void {
  const what = `${how} ${kind.name} ${target.name}`;
  if (isAdminOnly(kind) || (!kind.inProject && how !== "changing")) rights.requireInstallationAdmin(what);
  else rights.require(kind.inProject ? Role.OPERATOR : Role.ADMIN, homeOf(kind, target), what);
}
