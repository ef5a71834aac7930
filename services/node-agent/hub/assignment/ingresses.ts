import {
  type BalancerAssignment,
  type ClusterInfrastructure,
  FirewallState,
  type Host,
  type HostProfile,
  type HostProfileSpec,
  Probe,
} from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import type { OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import { STREAM_PACKAGE } from "../../../../libs/model/machine/ingress-profiles.js";

/** Returns the name of the package with nginx's TCP module, which brings nginx along. */
export function streamPackageOf({ status }: Whole<Host>): string {
  return status.facts?.osFamily === "rhel" ? "nginx-mod-stream" : STREAM_PACKAGE;
}

/** Whether a profile has a use of its own for nginx, whose service must then not be stopped. */
export function declaresNginx({ packages, services }: HostProfileSpec): boolean {
  return Object.keys({ ...packages, ...services }).some((name) => /^nginx(-|$)/.test(name));
}

/**
 * Adapts an ingress's profiles to a host. They give way to what users declare, and add no firewall where there is none.
 */
export function adaptIngressProfiles(
  derived: readonly Whole<HostProfile>[],
  declared: HostProfileSpec,
  host: Whole<Host>,
): OwnedProfile[] {
  const stream = streamPackageOf(host);
  const hasNginx = declaresNginx(declared);
  const hasFirewall = declared.firewall !== undefined && declared.firewall.state !== FirewallState.ABSENT;
  return derived.map(({ metadata, spec }) => {
    const packages = Object.entries(spec.packages).map(
      ([name, entry]) => [name === STREAM_PACKAGE ? stream : name, entry] as const,
    );
    return {
      owner: metadata.name,
      spec: {
        ...spec,
        packages: Object.fromEntries(packages.filter(([name]) => !Object.hasOwn(declared.packages, name))),
        services: hasNginx ? {} : spec.services,
        firewall: hasFirewall ? spec.firewall : undefined,
      },
    };
  });
}

/** Returns the balancers' health checks of this host as probes, so that its agent can run them after a change. */
export function ingressChecksOf(
  { metadata }: Whole<Host>,
  infrastructure: Whole<ClusterInfrastructure> | undefined,
): Record<string, Probe> {
  const checks = (infrastructure?.status.ingresses ?? []).flatMap(({ name, members }) => {
    const ingress = infrastructure?.spec.ingresses.find((each) => each.name === name);
    const address = members.find((member) => member.name === metadata.name)?.address;
    if (ingress === undefined || address === undefined) return [];
    const { targetPort: port, healthCheckPath: path, healthCheckTls: tls } = ingress;
    const probe = path === "" ? { tcp: { address, port } } : { http: { address, port, path, tls } };
    return [[name, Probe.fromPartial(probe)] as const];
  });
  return Object.fromEntries(checks);
}

/** Returns the ingresses for which this host is a balancer. */
export function balancersOf(
  { metadata }: Whole<Host>,
  infrastructure: Whole<ClusterInfrastructure> | undefined,
): BalancerAssignment[] {
  return (infrastructure?.status.ingresses ?? []).flatMap(({ name, revision, members, balancers }) => {
    const ingress = infrastructure?.spec.ingresses.find((each) => each.name === name);
    const own = balancers.find((balancer) => balancer.name === metadata.name);
    if (ingress === undefined || own === undefined) return [];
    const { address, port, targetPort, healthCheckPath, healthCheckTls } = ingress;
    return {
      name,
      revision,
      address,
      port,
      targetPort,
      healthCheckPath,
      healthCheckTls,
      members: members.map((member) => member.address),
      ownAddress: own.address,
      peers: balancers.filter((other) => other !== own).map((other) => other.address),
      active: own.active,
      first: balancers.find(({ active }) => active) === own,
    };
  });
}
