import { BlockList, isIP } from "node:net";
import type { InfrastructureSpec } from "../../api/index.js";
import { quote } from "../../base/text.js";
import type { Field } from "../field.js";

type Range = Readonly<{ text: string; address: string; prefix: number; family: "ipv4" | "ipv6" }>;

/** kubeadm's limits. Each node takes a /24 or a /64 of the pods' range, which may be at most 16 bits wider. */
const PREFIXES = { pods: { ipv4: [8, 24], ipv6: [48, 64] }, services: { ipv4: [12, 28], ipv6: [108, 124] } } as const;
const isDomain = (text: string): boolean =>
  /^(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/.test(text);

function contains({ address, prefix, family }: Range, other: string): boolean {
  const list = new BlockList();
  list.addSubnet(address, prefix, family);
  return `ipv${isIP(other)}` === family && list.check(other, family);
}

function rangesOf(name: keyof typeof PREFIXES, texts: readonly string[], field: Field): Range[] {
  const ranges: Range[] = [];
  for (const [at, text] of texts.entries()) {
    const [, address = "", length] = /^([0-9a-fA-F.:]+)\/(\d{1,3})$/.exec(text) ?? [];
    const [family, prefix] = [isIP(address) === 6 ? "ipv6" : "ipv4", Number(length)] as const;
    const [widest, narrowest] = PREFIXES[name][family];
    if (isIP(address) === 0) field.at(at).report(`${quote(text)} is not a network, such as 10.244.0.0/16`);
    else if (prefix < widest || prefix > narrowest) field.at(at).report(`must be between /${widest} and /${narrowest}`);
    else if (ranges.some((other) => other.family === family))
      field.at(at).report("a cluster has one such network for IPv4 and one for IPv6; remove one");
    else ranges.push({ text, address, prefix, family });
  }
  return ranges;
}

/** kubeadm itself lets overlapping ranges through. */
export function checkNetwork({ endpoint, network }: InfrastructureSpec, field: Field): void {
  if (network === undefined) return;
  const [pods, services] = (["pods", "services"] as const).map((name) =>
    rangesOf(name, network[name], field.at("network", name)),
  ) as [Range[], Range[]];
  for (const range of pods) {
    const clash = services.find((other) => contains(range, other.address) || contains(other, range.address));
    if (clash) field.at("network", "pods").report(`${range.text} overlaps the services' ${clash.text}; move one`);
  }
  if (pods[0] && services[0] && pods[0].family !== services[0].family)
    field.at("network", "services").report("must start with the same family of addresses as pods");
  if (!isDomain(network.serviceDomain))
    field.at("network", "serviceDomain").report(`${quote(network.serviceDomain)} is not a domain in lower case`);

  const { address = "", port = 0 } = endpoint ?? {};
  const around = [...pods, ...services].find((range) => contains(range, address));
  if (around) field.at("endpoint", "address").report(`is inside the cluster's own network ${around.text}; move one`);
  if (address !== "" && (address.includes("%") || (isIP(address) === 0 && !isDomain(address)))) {
    field.at("endpoint", "address").report(`${quote(address)} is neither an IP address nor a name in lower case`);
  }
  if (port > 65535) field.at("endpoint", "port").report("ports run from 1 to 65535");
}
