import type { MachineSpec, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { quote, suggest } from "../../../libs/base/text.js";
import { DEFAULT_SPACE } from "../../../libs/model/machine/known-values.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";

/** Returns the network spaces that a machine needs, through its constraints or its bindings. */
export function spacesOf({ constraints, bindings }: MachineSpec): string[] {
  return [...new Set([...(constraints?.spaces ?? []), ...Object.values(bindings)])].sort();
}

export function requireKnownSpaces(spaces: readonly string[], subnets: readonly Whole<Subnet>[]): void {
  const known = [...new Set([DEFAULT_SPACE, ...subnets.map(({ spec }) => spec.space)])];
  const unknown = spaces.find((space) => !known.includes(space));
  if (unknown) {
    throw failedPrecondition(
      "UNKNOWN_SPACE",
      `no Subnet is in the space ${quote(unknown)}; ${suggest(unknown, known)}`,
    );
  }
}
