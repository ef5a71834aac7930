// The hub pings no agent, so it has to notice by itself that one has stopped.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:http2";
import { test } from "node:test";
import { pino } from "pino";
import { sleep } from "../../libs/base/waiting.js";
import { Authority } from "../../libs/pki/authority.js";
import { listenMutual } from "../../libs/rpc/listeners.js";

test("the connection of a silent agent is closed, and not that of one that pings, or of a user", async (t) => {
  const { certificate, key } = Authority.generate("test");
  const authority = new Authority(certificate, key);
  const listener = await listenMutual({
    address: { host: "127.0.0.1", port: 0 },
    implementations: [],
    log: pino({ level: "silent" }),
    credentials: authority.issue({ type: "service", name: "node-agent" }),
  });
  const [silent, pinging, user] = ["agent", "agent", "user"].map((type) => {
    const { ca, certificate: cert, key } = authority.issue({ type, project: "p", name: "n", uid: "u" });
    return connect(`https://127.0.0.1:${listener.port}`, { ca, cert, key }).on("error", () => {});
  });
  const pings = setInterval(() => pinging.ping(() => {}), 20_000);
  t.after(() => clearInterval(pings) ?? listener.close());

  await once(silent, "connect");
  await Promise.race([new Promise((resolve) => silent.on("close", resolve)), sleep(90_000, t.signal)]);
  await sleep(6_000);
  assert.deepEqual(
    [silent, pinging, user].map(({ destroyed }) => destroyed),
    [true, false, false],
  );
});
