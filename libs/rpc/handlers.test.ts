import assert from "node:assert/strict";
import { test } from "node:test";
import { promisify } from "node:util";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { AttachRequest, AttachResponse, HubServiceService } from "../api/index.js";
import { createLogger } from "../telemetry/log.js";
import { Connection } from "./client.js";
import { ApiError } from "./errors.js";
import { addImplementation } from "./handlers.js";

const definition = { attach: HubServiceService.attach };

/** Serves `handle` as a method in which both sides stream, and returns a client for it. */
async function serve(t, handle) {
  const server = new Server();
  const handlers = { attach: { access: "anyone", handle } };
  addImplementation(server, { definition, handlers }, { log: createLogger("silent") });
  const port = await promisify(server.bindAsync).call(server, "127.0.0.1:0", ServerCredentials.createInsecure());

  const connection = new Connection(`127.0.0.1:${port}`, { ca: "" }, "plaintext");
  t.after(() => {
    connection.close();
    server.forceShutdown();
  });
  return connection.stub(definition);
}

/** Opens a stream, and resolves to the reason with which it ends. A stream that stays open ends with no reason. */
async function reasonOfEnd(client) {
  const { send, responses } = client.attach(AbortSignal.timeout(10_000));
  send(AttachRequest.create());
  try {
    for await (const _response of responses);
  } catch (error) {
    return error.reason;
  }
}

for (const messagesInFlight of [0, 1, 3]) {
  test(`a stream that fails with ${messagesInFlight} of its messages in flight tells the caller why`, async (t) => {
    const client = await serve(t, async (requests, _call, send) => {
      await requests.next();
      // The hub always waits for an agent's next message, and sends without waiting.
      requests.next().catch(() => undefined);
      for (let index = 0; index < messagesInFlight; index++) void send(AttachResponse.create());
      throw new ApiError(status.UNAUTHENTICATED, "CA_RETIRED", "the CA is retired");
    });
    assert.equal(await reasonOfEnd(client), "CA_RETIRED");
  });
}
