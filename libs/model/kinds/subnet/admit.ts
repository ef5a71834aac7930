import type { Subnet } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { addressIn, isAddress, isInNetwork, normalAddress, numberOf, parseNetwork } from "../../../base/networks.js";
import { quote } from "../../../base/text.js";
import { DEFAULT_SPACE } from "../../machine/known-values.js";
import type { Field } from "../../manifest/field.js";
import { capabilitiesOf } from "../../providers/index.js";
import { checkProviderName } from "../../rules/machine.js";
import type { World } from "../../rules/world.js";

export function admitSubnet({ spec }: Whole<Subnet>, field: Field): void {
  spec.space ||= DEFAULT_SPACE;
  field.at("space").requireName(spec.space);
  if (spec.provider !== "") field.at("provider").refersTo(kinds.provider, spec.provider);
  else if (spec.providerId !== "") field.at("provider").report("is required with providerId");
  checkProviderName(spec.providerId, field.at("providerId"));
  field.at("zones").requireDistinct(spec.zones);
  for (const [at, server] of spec.dns.entries())
    if (!isAddress(server)) field.at("dns", at).report(`${quote(server)} is not an IP address`);

  const network = parseNetwork(spec.cidr);
  if (network === undefined) {
    field.at("cidr").report(`${quote(spec.cidr)} is not a network, such as 10.0.0.0/24`);
    return;
  }
  const cidr = `${addressIn(network, network.first)}/${network.prefix}`;
  if (numberOf(spec.cidr.split("/")[0] ?? "") !== network.first)
    field.at("cidr").report(`names an address inside its network; did you mean ${cidr}?`);
  if (network.last - network.first < 3n) field.at("cidr").report("is too small to hold a host and its gateway");
  spec.cidr = cidr;
  const inside = (address: string, place: Field): string => {
    const isUsable = isInNetwork(cidr, address) && ![network.first, network.last].includes(numberOf(address));
    if (!isUsable) place.report(`${quote(address)} is not a usable address of ${cidr}`);
    return isUsable ? normalAddress(address) : "";
  };
  if (spec.gateway !== "") spec.gateway = inside(spec.gateway, field.at("gateway"));
  else if (spec.provider !== "" && spec.providerId === "") spec.gateway = addressIn(network, network.first + 1n);
  for (const [at, route] of spec.routes.entries()) {
    if (!parseNetwork(route.to)) field.at("routes", at, "to").report(`${quote(route.to)} is not a network`);
    route.via = inside(route.via, field.at("routes", at, "via"));
  }
  if (spec.containerRange === "") return;
  const ends = spec.containerRange.split("-").map((end) => inside(end.trim(), field.at("containerRange")));
  const [first, last] = ends;
  if (ends.length !== 2 || (first && last && numberOf(first) > numberOf(last)))
    field.at("containerRange").report("must be FIRST-LAST, with the lower address first");
  spec.containerRange = ends.join("-");
}

export async function checkSubnet({ metadata, spec }: Whole<Subnet>, root: Field, world: World): Promise<void> {
  const field = root.at("spec");
  const { project, name } = metadata;
  const stored = await world.stored(kinds.subnet, project, name);
  if (stored && stored.spec.cidr !== spec.cidr)
    field.at("cidr").report(`cannot be changed from ${stored.spec.cidr}; declare another Subnet`);
  const provider = spec.provider ? (await world.find(kinds.provider, project, spec.provider))?.spec : undefined;
  if (provider && !capabilitiesOf(provider).hasNetworks)
    field
      .at("provider")
      .report(`a ${provider.type} provider has no networks; remove this, and containers can still use it`);
  for (const otherName of await world.names(kinds.subnet, project)) {
    const other = otherName === name ? undefined : (await world.find(kinds.subnet, project, otherName))?.spec;
    const overlaps = (a: string, b: string): boolean => isInNetwork(a, b.split("/")[0] ?? "");
    // Two of them could give out one address twice.
    if (other && (overlaps(spec.cidr, other.cidr) || overlaps(other.cidr, spec.cidr)))
      field.at("cidr").report(`overlaps ${other.cidr} of Subnet ${otherName}; move one`);
  }
}
