import type { Subnet, SubnetSpec } from "../../../api/index.js";
import { kinds, type Whole } from "../../../api/kinds.js";
import { addressIn, isAddress, isInNetwork, normalAddress, numberOf, parseNetwork } from "../../../base/networks.js";
import { quote } from "../../../base/text.js";
import { DEFAULT_SPACE } from "../../machine/known-values.js";
import type { Field } from "../../manifest/field.js";
import { capabilitiesOf, findProviderRules } from "../../providers/index.js";
import { checkProviderName } from "../../rules/machine.js";
import type { AdmissionWorld } from "../../rules/world.js";

type ParsedNetwork = NonNullable<ReturnType<typeof parseNetwork>>;

const addressOf = (cidr: string): string => cidr.split("/")[0] ?? "";
const formatCidr = (network: ParsedNetwork): string => `${addressIn(network, network.first)}/${network.prefix}`;

/** Normalises `cidr`, and returns the network if it is one. */
function admitCidr(spec: SubnetSpec, field: Field): ParsedNetwork | undefined {
  const network = parseNetwork(spec.cidr);
  if (network === undefined) {
    field.report(`${quote(spec.cidr)} is not a network, such as 10.0.0.0/24`);
    return undefined;
  }
  if (numberOf(addressOf(spec.cidr)) !== network.first) {
    field.report(`names an address inside its network; did you mean ${formatCidr(network)}?`);
  }
  if (network.last - network.first < 3n) field.report("is too small to hold a host and its gateway");
  spec.cidr = formatCidr(network);
  return network;
}

/** Returns the address in its normal form, or the empty string if no host of the network can have it. */
function admitHostAddress(address: string, network: ParsedNetwork, field: Field): string {
  const cidr = formatCidr(network);
  if (isInNetwork(cidr, address) && ![network.first, network.last].includes(numberOf(address))) {
    return normalAddress(address);
  }
  field.report(`${quote(address)} is not a usable address of ${cidr}`);
  return "";
}

function admitRouting(spec: SubnetSpec, network: ParsedNetwork, field: Field): void {
  const isMadeByOakum = spec.provider !== "" && spec.providerId === "";
  if (spec.gateway !== "") spec.gateway = admitHostAddress(spec.gateway, network, field.at("gateway"));
  else if (isMadeByOakum) spec.gateway = addressIn(network, network.first + 1n);

  for (const [index, route] of spec.routes.entries()) {
    if (!parseNetwork(route.to)) field.at("routes", index, "to").report(`${quote(route.to)} is not a network`);
    route.via = admitHostAddress(route.via, network, field.at("routes", index, "via"));
  }
}

function admitContainerRange(range: string, network: ParsedNetwork, field: Field): string {
  if (range === "") return range;
  const ends = range.split("-").map((end) => admitHostAddress(end.trim(), network, field));
  const [first, last] = ends;
  const isBackwards = first && last && numberOf(first) > numberOf(last);
  if (ends.length !== 2 || isBackwards) field.report("must be FIRST-LAST, with the lower address first");
  return ends.join("-");
}

export function admitSubnet({ spec }: Whole<Subnet>, field: Field): void {
  spec.space ||= DEFAULT_SPACE;
  field.at("space").requireName(spec.space);
  if (spec.provider !== "") field.at("provider").refersTo(kinds.provider, spec.provider);
  else if (spec.providerId !== "") field.at("provider").report("is required with providerId");
  checkProviderName(spec.providerId, field.at("providerId"));
  field.at("zones").requireDistinct(spec.zones);
  for (const [index, server] of spec.dns.entries()) {
    if (!isAddress(server)) field.at("dns", index).report(`${quote(server)} is not an IP address`);
  }

  const network = admitCidr(spec, field.at("cidr"));
  if (network === undefined) return;
  admitRouting(spec, network, field);
  spec.containerRange = admitContainerRange(spec.containerRange, network, field.at("containerRange"));
}

const overlap = (a: string, b: string): boolean => isInNetwork(a, addressOf(b)) || isInNetwork(b, addressOf(a));

/** Checks a Subnet against its stored version, its provider and the other Subnets. */
export async function checkSubnet(
  { metadata, spec }: Whole<Subnet>,
  root: Field,
  world: AdmissionWorld,
): Promise<void> {
  const field = root.at("spec");
  const { project, name } = metadata;
  const stored = await world.stored(kinds.subnet, project, name);
  if (stored && stored.spec.cidr !== spec.cidr) {
    field.at("cidr").report(`cannot be changed from ${stored.spec.cidr}; declare another Subnet`);
  }

  const provider = spec.provider ? (await world.find(kinds.provider, project, spec.provider))?.spec : undefined;
  if (provider && !capabilitiesOf(provider).hasNetworks) {
    const remedy = "remove this, and containers can still use it";
    field.at("provider").report(`a ${provider.type} provider has no networks; ${remedy}`);
  }
  if (provider) findProviderRules(provider)?.checkSubnet?.(spec, field);

  // Two subnets that overlap could give out one address twice.
  for (const otherName of await world.names(kinds.subnet, project)) {
    if (otherName === name) continue;
    const other = await world.find(kinds.subnet, project, otherName);
    if (other && overlap(spec.cidr, other.spec.cidr)) {
      field.at("cidr").report(`overlaps ${other.spec.cidr} of Subnet ${otherName}; move one`);
    }
  }
}
