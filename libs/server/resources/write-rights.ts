import { Role } from "../../api/index.js";
import { type Entry, type Kind, kinds } from "../../api/kinds.js";
import type { Rights } from "../../rpc/access.js";

/** These make the server itself run programs or call addresses. */
export const REACH_THE_SERVER: readonly Kind[] = [kinds.provider, kinds.hook, kinds.gitSource];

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
  if (REACH_THE_SERVER.includes(kind) || (!kind.inProject && how !== "changing")) rights.requireInstallationAdmin(what);
  else rights.require(kind.inProject ? Role.OPERATOR : Role.ADMIN, homeOf(kind, target), what);
}
