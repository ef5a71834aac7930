import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { HubServiceService } from "../api/index.js";
import { sleep } from "../base/waiting.js";
import { Connection } from "./client.js";

test("a connection that is closed as its first call begins does not go on dialling", async (t) => {
  let dials = 0;
  const server = createServer((socket) => {
    dials++;
    socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const address = `127.0.0.1:${server.address().port}`;
  for (const target of [address, `${address},${address}`]) {
    const connection = new Connection(target, { ca: "" }, "plaintext");
    const call = connection.stub(HubServiceService).confirm({}, AbortSignal.abort());
    connection.close();
    await assert.rejects(call);
  }
  await sleep(1_000);
  assert.ok(dials <= 2, `${dials} dials`);
});
