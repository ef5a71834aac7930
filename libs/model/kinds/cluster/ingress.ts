// Admits a cluster's ingresses.
import type { Ingress } from "../../../api/index.js";
import { isAddress, normalAddress } from "../../../base/networks.js";
import { quote, suggest } from "../../../base/text.js";
import { balancerGroupsOf, VIA_PROVIDER } from "../../machine/ingresses.js";
import type { Field } from "../../manifest/field.js";
import { isSource } from "../../rules/firewall.js";

const MAX_INGRESSES = 32;
const MAX_PORT = 65_535;

function admitAddressAndPorts(ingress: Ingress, field: Field): void {
  ingress.targetPort ||= ingress.port;
  if (ingress.port < 1 || ingress.port > MAX_PORT) field.at("port").report("is required, from 1 to 65535");
  else if (ingress.targetPort > MAX_PORT) field.at("targetPort").report("ports run from 1 to 65535");

  const isLeftToProvider = ingress.address === "" && ingress.via === VIA_PROVIDER;
  if (isAddress(ingress.address)) {
    ingress.address = normalAddress(ingress.address);
  } else if (!isLeftToProvider) {
    field.at("address").report(`${quote(ingress.address)} is not an IP address; give a free one of the hosts' network`);
  }
}

function checkHealthCheck({ healthCheckPath, healthCheckTls }: Ingress, field: Field): void {
  if (!/^(\/[!-~]{0,255})?$/.test(healthCheckPath)) {
    field.at("healthCheckPath").report("must start with / and hold no spaces or control characters");
  }
  if (healthCheckTls && healthCheckPath === "") field.at("healthCheckTls").report("needs a healthCheckPath");
}

function checkGroupNames(names: readonly string[], known: readonly string[], field: Field): void {
  field.requireDistinct(names);
  for (const [index, name] of names.entries()) {
    if (!known.includes(name)) {
      field.at(index).report(`the cluster has no group ${quote(name)}; ${suggest(name, known)}`);
    }
  }
}

function admitIngress(ingress: Ingress, groupNames: readonly string[], field: Field): void {
  field.at("name").requireName(ingress.name);
  ingress.via = field.at("via").choose(ingress.via || "hosts", ["hosts", VIA_PROVIDER]);
  admitAddressAndPorts(ingress, field);
  checkHealthCheck(ingress, field);

  if (ingress.groups.length === 0) field.at("groups").report(`needs at least one of ${groupNames.join(", ")}`);
  checkGroupNames(ingress.groups, groupNames, field.at("groups"));
  checkGroupNames(ingress.balancers, groupNames, field.at("balancers"));

  for (const [index, source] of ingress.from.entries()) {
    if (!isSource(source)) field.at("from", index).report(`${quote(source)} is not an address or a network`);
  }
  if (ingress.via !== VIA_PROVIDER) return;
  for (const list of ["balancers", "from"] as const) {
    if (ingress[list].length > 0) field.at(list).report("is only for via: hosts; remove it");
  }
}

/** A balancer cannot listen on a port on which its own host serves as a member of an ingress. */
function checkPortIsFree(ingress: Ingress, all: readonly Ingress[], field: Field): void {
  const balancers = balancerGroupsOf(ingress);
  const clash = all.find(
    (other) => other.targetPort === ingress.port && other.groups.some((group) => balancers.includes(group)),
  );
  if (clash) {
    const remedy = "set another targetPort, or other balancers";
    field.at("port").report(`its balancers also serve ${clash.name} on port ${ingress.port}; ${remedy}`);
  }
}

function haveSameBalancers(a: Ingress, b: Ingress): boolean {
  return a.via === b.via && balancerGroupsOf(a).toSorted().join() === balancerGroupsOf(b).toSorted().join();
}

/** Ingresses can share an address if they have the same balancers and different ports. */
function checkSharedAddress(ingress: Ingress, earlier: readonly Ingress[], field: Field): void {
  if (ingress.address === "") return;
  const sharing = earlier.filter(({ address }) => address === ingress.address);
  const [first] = sharing;
  if (first && !haveSameBalancers(first, ingress)) {
    field.at("address").report(`is also that of ${first.name}, which has other balancers`);
  }
  if (sharing.some(({ port }) => port === ingress.port)) {
    field.at("port").report("another ingress has this address and port; change one");
  }
}

/** `groupNames` are the names of the cluster's groups. */
export function admitIngresses(ingresses: readonly Ingress[], groupNames: readonly string[], field: Field): void {
  if (ingresses.length > MAX_INGRESSES) {
    field.report(`are limited to ${MAX_INGRESSES}`);
    return;
  }
  field.requireDistinctNames(ingresses);
  for (const [index, ingress] of ingresses.entries()) admitIngress(ingress, groupNames, field.at(index));

  // The ingresses are compared only once they all have their defaults.
  for (const [index, ingress] of ingresses.entries()) {
    checkPortIsFree(ingress, ingresses, field.at(index));
    checkSharedAddress(ingress, ingresses.slice(0, index), field.at(index));
  }
}
