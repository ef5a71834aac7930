import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import type { AddressInfo, Server as NetServer, Socket } from "node:net";
import { createServer as createTlsServer, type SecureContextOptions, type TLSSocket } from "node:tls";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { type Address, formatAddress } from "../base/address.js";
import { codeOf, messageOf } from "../base/errors.js";
import { type Credentials, firstCertificate, parseIdentity } from "../pki/identity.js";

import { addImplementation, type Implementation, type Surroundings } from "./handlers.js";
import { CHANNEL_OPTIONS, serviceNameOf } from "./methods.js";
import { addReflection } from "./reflection.js";
import { SilenceWatch } from "./silence.js";

export type ListenerOptions = Surroundings &
  Readonly<{
    address: Address;
    credentials: Credentials;
    implementations: readonly Implementation[];
  }>;

export interface Listener {
  readonly port: number;
  setServing(serving: boolean): void;
  /** For the connections that come from now on. */
  use(credentials: Credentials): void;
  close(): Promise<void>;
}

/** Streams never finish by themselves, so a stop waits only this long for calls in flight. */
const GRACE_MS = 500;

/** Those in a longer queue would give up before their turn, and all handshakes would be wasted. TCP retries the rest. */
const BACKLOG = 512;
/** For those that do not ping, and have gone without a word. An agent's silence is noticed sooner. */
const PING_CALLERS_EVERY_MS = 300_000;

function grpcServer({ implementations, ...surroundings }: ListenerOptions, overrides: object = {}): [Server, string[]] {
  const server = new Server({ ...CHANNEL_OPTIONS, ...overrides });
  for (const implementation of implementations) addImplementation(server, implementation, surroundings);
  return [server, implementations.map(({ definition }) => serviceNameOf(definition))];
}

async function listen(
  front: NetServer,
  address: Address,
  grpc: Server,
  served: string[],
  use: Listener["use"],
): Promise<Listener> {
  const health = new HealthImplementation(Object.fromEntries(["", ...served].map((name) => [name, "SERVING"])));
  health.addToServer(grpc);
  const sockets = new Set<Socket>();
  front.on("connection", (socket: Socket) => {
    sockets.add(socket.setNoDelay().on("close", () => sockets.delete(socket)));
  });
  await once(front.listen({ ...address, backlog: BACKLOG }), "listening").catch((cause: unknown) => {
    const why = codeOf(cause) === "EADDRINUSE" ? "the port is in use" : messageOf(cause);
    throw new Error(`cannot listen on ${formatAddress(address)}: ${why}; choose another with --listen`, { cause });
  });
  return {
    port: (front.address() as AddressInfo).port,
    use,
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

/** grpc-js asks for the peer's certificate in every call, and reading it anew costs as much as the rest of a write. */
function rememberingPeer(socket: TLSSocket): TLSSocket {
  socket.disableRenegotiation();
  const { raw, issuer, subjectaltname } = socket.getPeerCertificate();
  return Object.assign(socket, { getPeerCertificate: () => ({ raw, issuer, subjectaltname }) });
}

/** The API. The TLS handshake itself refuses a caller with no certificate from the installation's CA. */
export function listenMutual(options: ListenerOptions): Promise<Listener> {
  const [grpc, served] = grpcServer(options, { "grpc.keepalive_time_ms": PING_CALLERS_EVERY_MS });
  const silence = new SilenceWatch();
  addReflection(grpc, [...served, "grpc.health.v1.Health"]);
  const secure = ({ ca, certificate: cert, key }: Credentials): SecureContextOptions => ({ ca, cert, key });
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const demands = { requestCert: true, rejectUnauthorized: true, ALPNProtocols: ["h2"] };
  const front = createTlsServer({ ...secure(options.credentials), ...demands }, (socket) => {
    const { subjectaltname = "" } = rememberingPeer(socket).getPeerCertificate();
    if (parseIdentity(subjectaltname)?.type === "agent") silence.add(socket);
    injector.injectConnection(socket);
  });
  return listen(front, options.address, grpc, served, (credentials) => front.setSecureContext(secure(credentials)));
}

/** What a host needs before it has an identity: gRPC and HTTPS on one port, with no client certificate. */
export function listenPublic(options: ListenerOptions, onRequest: RequestListener): Promise<Listener> {
  // The CA is sent for agents to check their pin. It is the first of those that are trusted.
  const secure = ({ ca, certificate, key }: Credentials): SecureContextOptions => ({
    cert: certificate + firstCertificate(ca),
    key,
  });
  const [grpc, served] = grpcServer(options, { "grpc.max_receive_message_length": 64 * 1024 });
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const http = createHttpServer(onRequest);
  // gRPC clients offer only h2, and all others also offer HTTP/1.1.
  const front = createTlsServer({ ...secure(options.credentials), ALPNProtocols: ["http/1.1", "h2"] }, (socket) => {
    if (socket.alpnProtocol === "h2") injector.injectConnection(socket);
    else http.emit("connection", socket);
  });
  return listen(front, options.address, grpc, served, (credentials) => front.setSecureContext(secure(credentials)));
}
