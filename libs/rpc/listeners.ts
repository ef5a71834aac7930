import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import { type AddressInfo, createServer, type Server as NetServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { type Address, formatAddress } from "../base/address.js";
import { codeOf, messageOf } from "../base/errors.js";
import type { Credentials } from "../pki/identity.js";
import type { Logger } from "../telemetry/log.js";
import { addImplementation, type Implementation } from "./handlers.js";
import { CHANNEL_OPTIONS, serviceNameOf } from "./methods.js";
import { addReflection } from "./reflection.js";

export type ListenerOptions = Readonly<{
  address: Address;
  credentials: Credentials;
  implementations: readonly Implementation[];
  log: Logger;
}>;

export interface Listener {
  readonly port: number;
  setServing(serving: boolean): void;
  close(): Promise<void>;
}

/** Streams never finish by themselves, so a stop waits only this long for calls in flight. */
const GRACE_MS = 500;

function grpcServer({ implementations, log }: ListenerOptions, overrides: object = {}): [Server, string[]] {
  const server = new Server({ ...CHANNEL_OPTIONS, ...overrides });
  for (const implementation of implementations) addImplementation(server, implementation, log);
  return [server, implementations.map(({ definition }) => serviceNameOf(definition))];
}

async function listen(front: NetServer, address: Address, grpc: Server, served: string[]): Promise<Listener> {
  const health = new HealthImplementation(Object.fromEntries(["", ...served].map((name) => [name, "SERVING"])));
  health.addToServer(grpc);
  const sockets = new Set<Socket>();
  front.on("connection", (socket: Socket) => {
    sockets.add(socket.setNoDelay().on("close", () => sockets.delete(socket)));
  });
  await once(front.listen({ ...address, backlog: 4096 }), "listening").catch((cause: unknown) => {
    const why = codeOf(cause) === "EADDRINUSE" ? "the port is in use" : messageOf(cause);
    throw new Error(`cannot listen on ${formatAddress(address)}: ${why}; choose another with --listen`, { cause });
  });
  return {
    port: (front.address() as AddressInfo).port,
    setServing(serving): void {
      for (const name of ["", ...served]) health.setStatus(name, serving ? "SERVING" : "NOT_SERVING");
    },
    async close(): Promise<void> {
      front.close();
      await new Promise<void>((resolve) => {
        setTimeout(resolve, GRACE_MS);
        grpc.tryShutdown(() => resolve());
      });
      grpc.forceShutdown();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** The API. The TLS handshake itself refuses a caller with no certificate from the installation's CA. */
export function listenMutual(options: ListenerOptions): Promise<Listener> {
  const { ca, certificate, key } = options.credentials;
  const [grpc, served] = grpcServer(options);
  addReflection(grpc, [...served, "grpc.health.v1.Health"]);
  const pair = { cert_chain: Buffer.from(certificate), private_key: Buffer.from(key) };
  const injector = grpc.createConnectionInjector(ServerCredentials.createSsl(Buffer.from(ca), [pair], true));
  const front = createServer((socket) => injector.injectConnection(socket));
  return listen(front, options.address, grpc, served);
}

/** What a host needs before it has an identity: gRPC and HTTPS on one port, with no client certificate. */
export function listenPublic(options: ListenerOptions, onRequest: RequestListener): Promise<Listener> {
  const { ca, certificate, key } = options.credentials;
  const [grpc, served] = grpcServer(options, { "grpc.max_receive_message_length": 64 * 1024 });
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const http = createHttpServer(onRequest);
  // gRPC clients offer only h2, and all others also offer HTTP/1.1. The CA is sent for agents to check their pin.
  const front = createTlsServer({ cert: certificate + ca, key, ALPNProtocols: ["http/1.1", "h2"] }, (socket) => {
    if (socket.alpnProtocol === "h2") injector.injectConnection(socket);
    else http.emit("connection", socket);
  });
  return listen(front, options.address, grpc, served);
}
