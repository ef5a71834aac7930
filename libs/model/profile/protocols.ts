export const PROTOCOLS_WITH_PORTS: readonly string[] = ["tcp", "udp", "sctp"];

/** The known protocols. nft is given their numbers, as it takes names from /etc/protocols, which not every host has. */
export const PROTOCOL_NUMBERS: ReadonlyMap<string, number> = new Map(
  Object.entries({
    tcp: 6,
    udp: 17,
    sctp: 132,
    icmp: 1,
    icmpv6: 58,
    igmp: 2,
    ipip: 4,
    gre: 47,
    esp: 50,
    ah: 51,
    ospf: 89,
    vrrp: 112,
  }),
);
