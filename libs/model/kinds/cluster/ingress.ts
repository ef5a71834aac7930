import type { Ingress } from "../../../api/index.js";
import { isAddress, normalAddress } from "../../../base/networks.js";
import { quote, suggest } from "../../../base/text.js";
import { balancerGroupsOf, VIA_PROVIDER } from "../../machine/ingresses.js";
import type { Field } from "../../manifest/field.js";
import { isSource } from "../../rules/firewall.js";

const MAX_INGRESSES = 32;

function admitIngress(ingress: Ingress, groups: readonly string[], field: Field): void {
  field.at("name").requireName(ingress.name);
  ingress.via = field.at("via").choose(ingress.via || "hosts", ["hosts", VIA_PROVIDER]);
  ingress.targetPort ||= ingress.port;
  if (ingress.port < 1 || ingress.port > 65535) field.at("port").report("is required, from 1 to 65535");
  else if (ingress.targetPort > 65535) field.at("targetPort").report("ports run from 1 to 65535");
  if (isAddress(ingress.address)) ingress.address = normalAddress(ingress.address);
  else if (ingress.address !== "" || ingress.via !== VIA_PROVIDER)
    field.at("address").report(`${quote(ingress.address)} is not an IP address; give a free one of the hosts' network`);
  if (!/^(\/[!-~]{0,255})?$/.test(ingress.healthCheckPath))
    field.at("healthCheckPath").report("must start with / and hold no spaces or control characters");
  if (ingress.healthCheckTls && ingress.healthCheckPath === "")
    field.at("healthCheckTls").report("needs a healthCheckPath");

  if (ingress.groups.length === 0) field.at("groups").report(`needs at least one of ${groups.join(", ")}`);
  for (const list of ["groups", "balancers"] as const) {
    field.at(list).requireDistinct(ingress[list]);
    for (const [at, group] of ingress[list].entries())
      if (!groups.includes(group))
        field.at(list, at).report(`the cluster has no group ${quote(group)}; ${suggest(group, groups)}`);
  }
  for (const [at, source] of ingress.from.entries())
    if (!isSource(source)) field.at("from", at).report(`${quote(source)} is not an address or a network`);
  for (const list of ingress.via === VIA_PROVIDER ? (["balancers", "from"] as const) : [])
    if (ingress[list].length > 0) field.at(list).report("is only for via: hosts; remove it");
}

/** `groups` are the names of the cluster's. */
export function admitIngresses(ingresses: readonly Ingress[], groups: readonly string[], field: Field): void {
  if (ingresses.length > MAX_INGRESSES) {
    field.report(`are limited to ${MAX_INGRESSES}`);
    return;
  }
  field.requireDistinct(
    ingresses.map(({ name }) => name),
    "name",
  );
  for (const [at, ingress] of ingresses.entries()) admitIngress(ingress, groups, field.at(at));
  for (const [at, ingress] of ingresses.entries()) {
    const own = balancerGroupsOf(ingress);
    const clash = ingresses.find(
      (other) => other.targetPort === ingress.port && other.groups.some((g) => own.includes(g)),
    );
    if (clash)
      field
        .at(at, "port")
        .report(
          `its balancers also serve ${clash.name} on port ${ingress.port}; set another targetPort, or other balancers`,
        );
    const earlier = ingresses.slice(0, at).find(({ address }) => address !== "" && address === ingress.address);
    const sameHosts =
      earlier && earlier.via === ingress.via && balancerGroupsOf(earlier).toSorted().join() === own.toSorted().join();
    if (earlier && !sameHosts)
      field.at(at, "address").report(`is also that of ${earlier.name}, which has other balancers`);
    if (
      ingresses
        .slice(0, at)
        .some(({ address, port }) => address !== "" && address === ingress.address && port === ingress.port)
    )
      field.at(at, "port").report("another ingress has this address and port; change one");
  }
}
