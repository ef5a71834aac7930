import { type ClusterInfrastructure, type HostProfile, type Ingress, Presence, ServiceState } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../api/labels.js";
import { balancerGroupsOf, VIA_PROVIDER } from "./ingresses.js";

/** Debian's name for nginx's TCP module, which brings nginx along. */
export const STREAM_PACKAGE = "libnginx-mod-stream";

const PRESENT = { state: Presence.PRESENT };

const tcpRule = (port: number): object => ({ protocol: "tcp", ports: [{ first: port, last: port }] });

function memberSpec({ name, targetPort, via }: Ingress): object {
  // A provider's balancer connects from addresses that only the provider knows.
  const rule = { ...tcpRule(targetPort), fromCluster: via !== VIA_PROVIDER };
  return { firewall: { allow: { [`ingress.${name}.member`]: rule } } };
}

function balancerSpec({ name, address, port, from }: Ingress): object {
  const family = address.includes(":") ? "ipv6" : "ipv4";
  return {
    packages: { keepalived: PRESENT, [STREAM_PACKAGE]: PRESENT },
    // The package starts a site of its own on port 80. The ingress runs a second nginx.
    services: { nginx: { state: ServiceState.STOPPED } },
    sysctls: { [`net.${family}.ip_nonlocal_bind`]: "1" },
    firewall: {
      allow: {
        [`ingress.${name}`]: { ...tcpRule(port), from },
        "ingress.vrrp": { protocol: "vrrp", fromCluster: true },
      },
    },
  };
}

/** Returns what a cluster's ingresses need of its hosts, as profiles that are never stored. */
export function ingressProfiles({ metadata, spec: { ingresses } }: Whole<ClusterInfrastructure>): Whole<HostProfile>[] {
  const profileFor = (group: string, spec: object): Whole<HostProfile> =>
    kinds.hostProfile.complete({
      // No stored profile can have this name.
      metadata: { name: "of its ingresses", project: metadata.project },
      spec: { ...spec, selector: { matchLabels: { [CLUSTER_LABEL]: metadata.name, [GROUP_LABEL]: group } } },
    });
  return ingresses.flatMap((ingress) => [
    ...ingress.groups.map((group) => profileFor(group, memberSpec(ingress))),
    ...balancerGroupsOf(ingress).map((group) => profileFor(group, balancerSpec(ingress))),
  ]);
}
