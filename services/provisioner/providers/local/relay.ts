import { once } from "node:events";
import { connect, createServer, type Server, type Socket } from "node:net";
import { parseAddress } from "../../../../libs/base/address.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";

/** The relay's ports are fixed, so that hosts find the hub again wherever it listens after a restart. */
export const RELAY_PORTS = { hub: 17443, publicHub: 17444 } as const;

/**
 * Passes the hosts' TLS connections on to the hub, unread, because hosts have no route out. Resolves to a function that
 * stops the relay.
 */
export async function startRelay(gateway: string, findHub: () => Promise<Endpoint>): Promise<() => void> {
  const sockets = new Set<Socket>();

  /** Remembers a socket until it closes, and then ends the other side of its connection. */
  function track(socket: Socket, other: () => Socket | undefined): Socket {
    sockets.add(socket);
    socket
      .on("error", () => other()?.destroy())
      .on("close", () => {
        sockets.delete(socket);
        other()?.end();
      });
    return socket;
  }

  async function relay(inbound: Socket, listener: keyof Endpoint): Promise<void> {
    let outbound: Socket | undefined;
    track(inbound, () => outbound);
    const hub = await findHub();
    const target = parseAddress(hub[listener] ?? "");
    if (inbound.destroyed) return;
    outbound = track(connect({ ...target, noDelay: true }), () => inbound);
    inbound.pipe(outbound).pipe(inbound);
  }

  function listen(port: number, listener: keyof Endpoint): Server {
    const server = createServer({ noDelay: true }, (inbound) => {
      relay(inbound, listener).catch(() => inbound.destroy());
    });
    return server.listen(port, gateway);
  }

  const servers = [listen(RELAY_PORTS.hub, "address"), listen(RELAY_PORTS.publicHub, "publicAddress")];
  const stop = (): void => {
    for (const server of servers) server.close();
    for (const socket of sockets) socket.destroy();
  };
  try {
    await Promise.all(servers.map((server) => once(server, "listening")));
  } catch (error) {
    stop();
    throw error;
  }
  return stop;
}
