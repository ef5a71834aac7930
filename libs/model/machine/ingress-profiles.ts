import { type ClusterInfrastructure, type HostProfile, Presence, ServiceState } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, GROUP_LABEL } from "../../api/labels.js";
import { balancerGroupsOf, VIA_PROVIDER } from "./ingresses.js";

/** Debian's name for nginx's TCP module, which brings nginx along. */
export const STREAM_PACKAGE = "libnginx-mod-stream";

const PRESENT = { state: Presence.PRESENT };

/** What a cluster's ingresses need of its hosts, as profiles that are never stored. */
export function ingressProfiles({ metadata, spec: { ingresses } }: Whole<ClusterInfrastructure>): Whole<HostProfile>[] {
  const profile = (group: string, spec: object): Whole<HostProfile> =>
    kinds.hostProfile.complete({
      metadata: { name: "of its ingresses", project: metadata.project },
      spec: { ...spec, selector: { matchLabels: { [CLUSTER_LABEL]: metadata.name, [GROUP_LABEL]: group } } },
    });
  const tcp = (port: number): object => ({ protocol: "tcp", ports: [{ first: port, last: port }] });
  return ingresses.flatMap((ingress) => {
    const { name, address, port, targetPort, from, groups, via } = ingress;
    // A provider's balancer comes from addresses that only the provider knows.
    const member = {
      firewall: { allow: { [`ingress.${name}.member`]: { ...tcp(targetPort), fromCluster: via !== VIA_PROVIDER } } },
    };
    const balancer = {
      packages: { keepalived: PRESENT, [STREAM_PACKAGE]: PRESENT },
      // The package starts a site of its own on port 80. The ingress runs a second nginx.
      services: { nginx: { state: ServiceState.STOPPED } },
      sysctls: { [`net.ipv${address.includes(":") ? 6 : 4}.ip_nonlocal_bind`]: "1" },
      firewall: {
        allow: { [`ingress.${name}`]: { ...tcp(port), from }, "ingress.vrrp": { protocol: "vrrp", fromCluster: true } },
      },
    };
    return [
      ...groups.map((group) => profile(group, member)),
      ...balancerGroupsOf(ingress).map((group) => profile(group, balancer)),
    ];
  });
}
