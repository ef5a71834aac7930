// The hub pings no agent, so it has to notice by itself that one has stopped.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { test } from "node:test";
import { promisify } from "node:util";
import { pino } from "pino";
import { Authority } from "../../libs/pki/authority.js";
import { listenMutual } from "../../libs/rpc/listeners.js";

const AGENT_PING_INTERVAL_MS = 20_000;

/** Resolves once the server has answered, and rejects if the connection is closed. */
const ping = (session) => promisify(session.ping.bind(session))();

test("the connection of a silent agent is closed, but not that of one that pings, or of a user", {
  timeout: 60_000,
}, async (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const { certificate, key } = Authority.generate("test");
  const authority = new Authority(certificate, key);
  const listener = await listenMutual({
    address: { host: "127.0.0.1", port: 0 },
    implementations: [],
    log: pino({ level: "silent" }),
    credentials: authority.issue({ type: "service", name: "node-agent" }),
  });
  t.after(() => listener.close());

  async function connectAs(type) {
    const issued = authority.issue({ type, project: "p", name: "n", uid: "u" });
    const session = connect(`https://127.0.0.1:${listener.port}`, {
      ca: issued.ca,
      cert: issued.certificate,
      key: issued.key,
    });
    session.on("error", () => {});
    await once(session, "connect");
    await ping(session);
    return session;
  }
  const silentAgent = await connectAs("agent");
  const pingingAgent = await connectAs("agent");
  const user = await connectAs("user");
  const silentAgentClosed = new Promise((resolve) => silentAgent.on("close", resolve));

  for (let round = 0; round < 4; round++) {
    t.mock.timers.tick(AGENT_PING_INTERVAL_MS);
    await ping(pingingAgent);
  }

  await silentAgentClosed;
  await assert.doesNotReject(ping(user));
});
