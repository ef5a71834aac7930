import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { parseAddress } from "../../../../libs/base/address.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";

/** Fixed, so that hosts find the hub again wherever it listens after a restart. */
export const RELAY_PORTS = { hub: 17443, publicHub: 17444 } as const;

/** Hosts have no route out. This passes their TLS connections on to the hub, unread. Resolves to its stop. */
export async function startRelay(gateway: string, findHub: () => Promise<Endpoint>): Promise<() => void> {
  const sockets = new Set<Socket>();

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

  async function relay(inbound: Socket, which: keyof Endpoint): Promise<void> {
    let outbound: Socket | undefined;
    track(inbound, () => outbound);
    const target = parseAddress((await findHub())[which] ?? "");
    if (inbound.destroyed) return;
    outbound = track(connect({ ...target, noDelay: true }), () => inbound);
    inbound.pipe(outbound).pipe(inbound);
  }

  const servers = (["address", "publicAddress"] as const).map((which) =>
    createServer({ noDelay: true }, (inbound) => void relay(inbound, which).catch(() => inbound.destroy())).listen(
      which === "address" ? RELAY_PORTS.hub : RELAY_PORTS.publicHub,
      gateway,
    ),
  );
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
