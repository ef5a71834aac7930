// Finds out whether a provider's instances could reach the hub, as far as this process can tell before one is started.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect } from "node:net";
import { networkInterfaces } from "node:os";
import type { ProviderSpec } from "../../../libs/api/index.js";
import { isLoopback, parseAddress } from "../../../libs/base/address.js";
import { codeOf } from "../../../libs/base/errors.js";
import type { Endpoint } from "../../../libs/rpc/endpoint.js";

const CONNECT_TIMEOUT_MS = 2_000;

/** Whether an address, with or without a port, is something other than loopback. */
export function isRemote(address: string): boolean {
  return !isLoopback(`${address}:`);
}

function isOwnAddress(ipAddress: string): boolean {
  const links = Object.values(networkInterfaces()).flat();
  return links.some((link) => link?.address === ipAddress) || isLoopback(ipAddress);
}

/**
 * Whether the address is this machine's own, and nothing listens there. Another machine's address is not tried, because
 * the instances may have a route to it that this process lacks.
 */
async function isRefusedHere(address: string): Promise<boolean> {
  const { host, port } = parseAddress(address);
  const resolved = await lookup(host).catch(() => undefined);
  if (resolved === undefined || !isOwnAddress(resolved.address)) return false;

  const socket = connect({ host: resolved.address, port });
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return false;
  } catch (error) {
    return codeOf(error) === "ECONNREFUSED";
  } finally {
    socket.destroy();
  }
}

/** Resolves to a message about the first of the hub's two listeners that a remote host could not reach, if any. */
export async function findUnreachableListener(
  { address, publicAddress = "" }: Endpoint,
  spec: ProviderSpec,
): Promise<string | undefined> {
  const listeners = [
    { field: "hub", override: spec.hub, advertised: address, flag: "--listen" },
    { field: "publicHub", override: spec.publicHub, advertised: publicAddress, flag: "--listen-public" },
  ];
  for (const { field, override, advertised, flag } of listeners) {
    const target = override || advertised;
    const problem = `its hosts would be told to enrol at ${target}`;
    const listenWidely = `start oakum with ${flag} 0.0.0.0:${parseAddress(advertised).port}`;
    if (isLoopback(target)) {
      // A loopback address that the Provider itself names is trusted, because it may be the end of a tunnel.
      if (override) continue;
      const remedy = `${listenWidely} --advertise NAME, or set the Provider's hub and publicHub to addresses that lead to it`;
      return `${problem}, which only the hub's own machine can reach; ${remedy}`;
    }
    if (await isRefusedHere(target)) {
      const setting = override ? `the Provider's ${field}` : "--advertise";
      return `${problem}, where nothing listens; ${listenWidely}, or correct ${setting}`;
    }
  }
  return undefined;
}
