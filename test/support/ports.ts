import { once } from "node:events";
import { createServer } from "node:net";
import { eventually } from "./basics.js";

// Below the range that outgoing connections use, so that none can take a port while its service is down.
let candidate = 10_000 + (process.pid % 400) * 25;

export function freePort() {
  return eventually(async () => {
    const port = ++candidate;
    const server = createServer().listen(port, "127.0.0.1");
    await once(server, "listening");
    await once(server.close(), "close");
    return port;
  });
}
