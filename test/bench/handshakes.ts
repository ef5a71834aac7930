// The floor under a reconnect: mutual-TLS handshakes with oakum's own certificates, and nothing else.
import { fork } from "node:child_process";
import { once } from "node:events";
import { connect, createSecureContext, createServer } from "node:tls";
import { fileURLToPath } from "node:url";
import { Authority } from "../../libs/pki/authority.js";
import { SERVER_NAME } from "../../libs/pki/identity.js";
import { runConcurrently, secondsFor } from "./measures.js";

const SELF = fileURLToPath(import.meta.url);

/** Times this many handshakes with a server that is a process of its own, as the hub is. Each connection stays open. */
export async function secondsForHandshakes(count) {
  const authority = Authority.generate("bench");
  function issue(identity) {
    const { ca, certificate: cert, key } = new Authority(authority.certificate, authority.key).issue(identity);
    return { ca, cert, key };
  }

  const server = fork(SELF);
  server.send(issue({ type: "service", name: "node-agent" }));
  const [port] = await once(server, "message");

  const sockets = [];
  const secureContext = createSecureContext(issue({ type: "agent", project: "p", name: "n", uid: "u" }));
  const options = { port, host: "127.0.0.1", secureContext, servername: SERVER_NAME };
  try {
    return await secondsFor(() =>
      runConcurrently(count, 100, () => {
        sockets.push(connect(options));
        return once(sockets.at(-1), "data");
      }),
    );
  } finally {
    for (const socket of sockets) socket.destroy();
    server.kill("SIGKILL");
  }
}

if (process.argv[1] === SELF) {
  const [credentials] = await once(process, "message");
  const server = createServer({ ...credentials, requestCert: true }, (socket) =>
    socket.on("error", () => {}).write("."),
  );
  server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }, () => process.send(server.address().port));
  process.on("disconnect", () => process.exit());
}
