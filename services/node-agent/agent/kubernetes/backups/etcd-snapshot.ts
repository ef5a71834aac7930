import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson } from "../clients/json-client.js";

/** One line of the answer of etcd's JSON gateway. */
type Line = Readonly<{ result?: { blob?: string }; error?: string | { message?: string }; message?: string }>;

const SILENT_FOR_MS = 120_000;

/** A snapshot of one member's database, as it is read from that member. */
export async function* readSnapshot(
  url: string,
  credentials: Credentials,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  // A member that is cut off would hand over what it last had. This read succeeds only on one that is up to date.
  const body = { key: btoa("health"), count_only: true };
  const read = await callJson(`${url}/v3/kv/range`, credentials, { body, signal });
  if (!read.ok) throw new Error(`etcd is not healthy: ${read.body.message ?? `it answered ${read.status}`}`);

  const { ca, key, certificate: cert } = credentials;
  const options = { method: "POST", ca, key, cert, signal, agent: false, timeout: SILENT_FOR_MS };
  const sent = request(`${url}/v3/maintenance/snapshot`, options);
  sent.on("timeout", () => sent.destroy(new Error("the snapshot has stalled"))).end("{}");
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  if (response.statusCode !== 200) {
    response.destroy();
    throw new Error(`etcd refuses a snapshot with the status ${response.statusCode}`);
  }
  let rest = "";
  for await (const text of response.setEncoding("utf8")) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    for (const { result, error, message } of lines.filter(Boolean).map((line) => JSON.parse(line) as Line)) {
      if (result === undefined)
        throw new Error(`etcd has broken off the snapshot: ${typeof error === "object" ? error.message : message}`);
      yield Buffer.from(result.blob ?? "", "base64");
    }
  }
}
