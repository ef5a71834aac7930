import { Role } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { quote, suggest } from "../../../libs/base/text.js";
import { roleName } from "../../../libs/rpc/access.js";

const GRANTABLE_ROLES = [Role.VIEWER, Role.OPERATOR, Role.ADMIN];

function parseRole(word: string): Role {
  const role = GRANTABLE_ROLES.find((candidate) => roleName(candidate) === word.toLowerCase());
  if (role !== undefined) return role;
  throw new UsageError(`${quote(word)} is not a role; ${suggest(word, GRANTABLE_ROLES.map(roleName))}`);
}

/** Parses the values of `--role`, each of the form `ROLE` or `PROJECT=ROLE`, into a role for each project. */
export function parseRoles(values: readonly string[], defaultProject: string): Record<string, Role> {
  const roles = new Map<string, Role>();
  for (const value of values) {
    const separator = value.lastIndexOf("=");
    const project = separator < 0 ? defaultProject : value.slice(0, separator);
    roles.set(project, parseRole(value.slice(separator + 1)));
  }

  if (roles.size < values.length) throw new UsageError("give each project one --role");
  return Object.fromEntries(roles);
}
