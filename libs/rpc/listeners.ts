import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import type { AddressInfo, Server as NetServer, Socket } from "node:net";
import { createServer as createTlsServer, type SecureContextOptions, type TLSSocket } from "node:tls";
import { type ChannelOptions, Server, ServerCredentials } from "@grpc/grpc-js";
import { HealthImplementation } from "grpc-health-check";
import { type Address, formatAddress } from "../base/address.js";
import { codeOf, messageOf } from "../base/errors.js";
import { type Credentials, firstCertificate, parseIdentity } from "../pki/identity.js";
import { addImplementation, type HandlerContext, type Implementation } from "./handlers.js";
import { CHANNEL_OPTIONS, serviceNameOf } from "./methods.js";
import { addReflection } from "./reflection.js";
import { SilenceWatch } from "./silence.js";

export type ListenerOptions = HandlerContext &
  Readonly<{
    address: Address;
    credentials: Credentials;
    implementations: readonly Implementation[];
  }>;

/** A port on which services are being served. */
export interface Listener {
  readonly port: number;
  /** Sets what gRPC's health service answers. */
  setServing(serving: boolean): void;
  /** Replaces the certificates. Connections that are already open are not affected. */
  use(credentials: Credentials): void;
  close(): Promise<void>;
}

/** Streams never finish by themselves, so a stop waits only this long for calls in flight. */
const GRACE_MS = 500;

/**
 * Clients in a longer queue would give up before their turn, and all handshakes would be wasted. TCP retries the rest.
 */
const BACKLOG = 512;
/** These pings find callers that do not ping, and have vanished. SilenceWatch notices an agent's silence sooner. */
const PING_CALLERS_EVERY_MS = 300_000;

/** Anyone can call the public listener, so it takes only small requests. */
const MAX_PUBLIC_REQUEST_BYTES = 64 * 1024;

/** A gRPC server that listens on no port, and the names of its services. A TLS server hands it its connections. */
type GrpcBackend = Readonly<{ grpc: Server; served: string[] }>;

function grpcServer({ implementations, log, gatekeeper }: ListenerOptions, overrides: ChannelOptions): GrpcBackend {
  const grpc = new Server({ ...CHANNEL_OPTIONS, ...overrides });
  for (const implementation of implementations) addImplementation(grpc, implementation, { log, gatekeeper });
  return { grpc, served: implementations.map(({ definition }) => serviceNameOf(definition)) };
}

async function listen(
  front: NetServer,
  address: Address,
  { grpc, served }: GrpcBackend,
  use: Listener["use"],
): Promise<Listener> {
  // The empty name stands for the server as a whole.
  const health = new HealthImplementation(Object.fromEntries(["", ...served].map((name) => [name, "SERVING"])));
  health.addToServer(grpc);

  const sockets = new Set<Socket>();
  front.on("connection", (socket: Socket) => {
    socket.setNoDelay();
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket));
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
function cachePeerCertificate(socket: TLSSocket): TLSSocket {
  socket.disableRenegotiation();
  const { raw, issuer, subjectaltname } = socket.getPeerCertificate();
  return Object.assign(socket, { getPeerCertificate: () => ({ raw, issuer, subjectaltname }) });
}

/**
 * Serves the API over mutual TLS. The handshake itself refuses a caller with no certificate from the installation's CA.
 */
export function listenMutual(options: ListenerOptions): Promise<Listener> {
  const backend = grpcServer(options, { "grpc.keepalive_time_ms": PING_CALLERS_EVERY_MS });
  const { grpc, served } = backend;
  const silence = new SilenceWatch();
  addReflection(grpc, [...served, "grpc.health.v1.Health"]);
  const secure = ({ ca, certificate: cert, key }: Credentials): SecureContextOptions => ({ ca, cert, key });
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const tlsOptions = {
    ...secure(options.credentials),
    requestCert: true,
    rejectUnauthorized: true,
    ALPNProtocols: ["h2"],
  };

  const front = createTlsServer(tlsOptions, (socket) => {
    const { subjectaltname = "" } = cachePeerCertificate(socket).getPeerCertificate();
    if (parseIdentity(subjectaltname)?.type === "agent") silence.add(socket);
    injector.injectConnection(socket);
  });
  return listen(front, options.address, backend, (credentials) => front.setSecureContext(secure(credentials)));
}

/** Serves what a host needs before it has an identity: gRPC and HTTPS on one port, with no client certificate. */
export function listenPublic(options: ListenerOptions, onRequest: RequestListener): Promise<Listener> {
  // The chain includes the CA, which is the first of the trusted ones, so that an agent can check it against its pin.
  const secure = ({ ca, certificate, key }: Credentials): SecureContextOptions => ({
    cert: certificate + firstCertificate(ca),
    key,
  });
  const backend = grpcServer(options, { "grpc.max_receive_message_length": MAX_PUBLIC_REQUEST_BYTES });
  const injector = backend.grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const http = createHttpServer(onRequest);
  // gRPC clients offer only h2, and all others also offer HTTP/1.1.
  const front = createTlsServer({ ...secure(options.credentials), ALPNProtocols: ["http/1.1", "h2"] }, (socket) => {
    if (socket.alpnProtocol === "h2") injector.injectConnection(socket);
    else http.emit("connection", socket);
  });
  return listen(front, options.address, backend, (credentials) => front.setSecureContext(secure(credentials)));
}
