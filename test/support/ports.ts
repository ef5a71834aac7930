import { once } from "node:events";
import { createServer } from "node:net";
import { eventually } from "./eventually.js";

/** Outgoing connections use higher ports than these, so none can take a port while its service is down. */
const FIRST_PORT = 10_000;
/** Each test process starts in a range of its own, so that two which run side by side rarely try the same port. */
const RANGE_COUNT = 400;
const RANGE_SIZE = 25;

let lastPort = FIRST_PORT + (process.pid % RANGE_COUNT) * RANGE_SIZE;

/** Resolves to a loopback port on which nothing listens, for a server that has to come back on the same address. */
export function freePort() {
  return eventually(async () => {
    const port = ++lastPort;
    const server = createServer().listen(port, "127.0.0.1");
    await once(server, "listening");
    await once(server.close(), "close");
    return port;
  });
}
