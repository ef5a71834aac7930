// Whether a provider's instances could reach the hub, as far as this process can tell before one is started.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import type { ProviderSpec } from "../../../libs/api/index.js";
import { isLoopback, parseAddress } from "../../../libs/base/address.js";
import { codeOf } from "../../../libs/base/errors.js";
import type { Endpoint } from "../../../libs/rpc/endpoint.js";

const CONNECT_WITHIN_MS = 2_000;

/**
 * `local` hosts have a relay to the hub, and `simulated` ones run in its process. An external provider on this machine
 * may start its instances here too, so it gets the benefit of the doubt.
 */
export function hasRemoteHosts(spec: ProviderSpec): boolean {
  // A static host's address may have no port.
  const isRemote = (address: string): boolean => !isLoopback(`${address}:`);
  if (spec.type === "static") return Object.values(spec.static?.hosts ?? {}).some(({ address }) => isRemote(address));
  if (spec.type === "external") return isRemote(spec.external?.address ?? "");
  return spec.type === "libvirt" || spec.type === "lxd";
}

/** Another machine's address proves nothing from here, as the guests may have a route that this process lacks. */
async function isRefusedHere(address: string): Promise<boolean> {
  const { host, port } = parseAddress(address);
  const resolved = await lookup(host).catch(() => undefined);
  const own = Object.values(networkInterfaces()).flatMap((links) => links?.map((link) => link.address) ?? []);
  if (resolved === undefined || !(own.includes(resolved.address) || isLoopback(resolved.address))) return false;

  const socket = connect({ host: resolved.address, port });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_WITHIN_MS) });
    return false;
  } catch (error) {
    return codeOf(error) === "ECONNREFUSED";
  } finally {
    socket.destroy();
  }
}

export async function findObstacle(
  { address, publicAddress = "" }: Endpoint,
  spec: ProviderSpec,
): Promise<string | undefined> {
  const listeners = [
    { field: "hub", own: spec.hub, advertised: address, flag: "--listen" },
    { field: "publicHub", own: spec.publicHub, advertised: publicAddress, flag: "--listen-public" },
  ];
  for (const { field, own, advertised, flag } of listeners) {
    const told = own || advertised;
    const listenWidely = `start oakum with ${flag} 0.0.0.0:${parseAddress(advertised).port}`;
    // A loopback address that the Provider itself names is taken as meant: it may be the end of a tunnel.
    if (isLoopback(told)) {
      if (own) continue;
      return `its hosts would be told to enrol at ${told}, which only the hub's own machine can reach; ${listenWidely} --advertise NAME, or set the Provider's hub and publicHub to addresses that lead to it`;
    }
    if (await isRefusedHere(told))
      return `its hosts would be told to enrol at ${told}, where nothing listens; ${listenWidely}, or correct ${own ? `the Provider's ${field}` : "--advertise"}`;
  }
  return undefined;
}
