import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson } from "../clients/json-client.js";

/** One line of the streamed response of etcd's JSON gateway. */
type SnapshotLine = Readonly<{ result?: { blob?: string }; error?: string | { message?: string }; message?: string }>;

const IDLE_TIMEOUT_MS = 120_000;

/**
 * A member that is cut off would hand over stale data. A read of a key succeeds only on a member that is up to date.
 */
async function requireUpToDate(url: string, credentials: Credentials, signal: AbortSignal): Promise<void> {
  const body = { key: btoa("health"), count_only: true };
  const read = await callJson(`${url}/v3/kv/range`, credentials, { body, signal });
  if (!read.ok) throw new Error(`etcd is not healthy: ${read.body.message ?? `it answered ${read.status}`}`);
}

async function requestSnapshot(url: string, credentials: Credentials, signal: AbortSignal): Promise<IncomingMessage> {
  const { ca, key, certificate: cert } = credentials;
  const options = { method: "POST", ca, key, cert, signal, agent: false, timeout: IDLE_TIMEOUT_MS };
  const sent = request(`${url}/v3/maintenance/snapshot`, options);
  sent.on("timeout", () => sent.destroy(new Error("the snapshot has stalled")));
  sent.end("{}");

  const [response] = (await once(sent, "response")) as [IncomingMessage];
  if (response.statusCode !== 200) {
    response.destroy();
    throw new Error(`etcd refuses a snapshot with the status ${response.statusCode}`);
  }
  return response;
}

function decodeLine(line: string): Buffer {
  const { result, error, message } = JSON.parse(line) as SnapshotLine;
  if (result === undefined)
    throw new Error(`etcd has broken off the snapshot: ${typeof error === "object" ? error.message : message}`);
  return Buffer.from(result.blob ?? "", "base64");
}

/** Streams a snapshot of the database of the etcd member at `url`. */
export async function* readSnapshot(
  url: string,
  credentials: Credentials,
  signal: AbortSignal,
): AsyncGenerator<Buffer> {
  await requireUpToDate(url, credentials, signal);
  const response = await requestSnapshot(url, credentials, signal);

  let partialLine = "";
  for await (const text of response.setEncoding("utf8")) {
    const lines = (partialLine + text).split("\n");
    partialLine = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) yield decodeLine(line);
  }
}
