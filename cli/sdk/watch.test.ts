import assert from "node:assert/strict";
import { test } from "node:test";
import { OakumError } from "./error.js";
import { resumingWatch } from "./watch.js";

const message = (resumeToken, ...changed) => ({ changed, removed: [], resumeToken });
const snapshot = (resumeToken, ...changed) => ({ ...message(resumeToken, ...changed), snapshot: true });
const update = (resumeToken, ...changed) => ({ ...message(resumeToken, ...changed), snapshot: false });
const outage = new OakumError("UNAVAILABLE", "", "the server is down");
const expired = new OakumError("OUT_OF_RANGE", "RESUME_TOKEN_EXPIRED", "the token is too old");

/** Watches a fake server. Each connection sends its list of messages, and fails at an error in the list. */
async function watchAll(connections) {
  const stop = new AbortController();
  const tokens = [];

  async function* open(resumeToken) {
    const script = connections[tokens.length];
    tokens.push(resumeToken);
    for (const item of script) {
      if (item instanceof Error) throw item;
      yield item;
    }
    stop.abort();
  }

  const items = [];
  for await (const changes of resumingWatch({ open, resumeToken: "", signal: stop.signal })) items.push(changes);
  return { tokens, items };
}

const cases = [
  {
    name: "joins the parts of a snapshot",
    connections: [[message("", "a"), message("1", "b"), message("2", "c")]],
    want: { tokens: [""], items: [snapshot("1", "a", "b"), update("2", "c")] },
  },
  {
    name: "resumes from the last token after an outage",
    connections: [[message("1", "a"), outage], [message("2", "b")]],
    want: { tokens: ["", "1"], items: [snapshot("1", "a"), update("2", "b")] },
  },
  {
    name: "discards a snapshot that was cut short",
    connections: [[message("", "a"), outage], [message("1", "b")]],
    want: { tokens: ["", ""], items: [snapshot("1", "b")] },
  },
  {
    name: "starts again with a snapshot when its token has expired",
    connections: [[message("1", "a"), expired], [message("9", "b")]],
    want: { tokens: ["", ""], items: [snapshot("1", "a"), snapshot("9", "b")] },
  },
];
for (const { name, connections, want } of cases) {
  test(name, async () => assert.deepEqual(await watchAll(connections), want));
}

test("does not retry an error that a service has reported", async () => {
  const failure = new OakumError("INTERNAL", "INTERNAL", "something broke");
  await assert.rejects(watchAll([[failure]]), failure);
});
