import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import type { Credentials } from "../../../../../libs/pki/identity.js";

export type JsonReply<T> = Readonly<{ status: number; ok: boolean; body: T & Readonly<{ message?: string }> }>;
export type JsonCall = Readonly<{
  method?: string;
  body?: object;
  contentType?: string;
  /** A longer timeout, for a call that is known to be slow. */
  answerWithinMs?: number;
  signal: AbortSignal;
}>;

const ANSWER_WITHIN_MS = 15_000;

/**
 * Sends one HTTPS request with a client certificate, which is all that the API server and etcd need. It uses no proxy.
 */
async function send(
  url: string,
  { ca, certificate, key }: Credentials,
  call: JsonCall,
  timeout: number,
): Promise<IncomingMessage> {
  const { body, method = body ? "POST" : "GET", contentType = "application/json", signal } = call;
  const payload = body ? JSON.stringify(body) : "";
  const sent = request(url, {
    method,
    ca,
    key,
    cert: certificate,
    signal,
    agent: false,
    timeout,
    // Node sends no length for a DELETE, and the server would then ignore the body with its preconditions.
    headers: { "content-type": contentType, "content-length": Buffer.byteLength(payload) },
  });
  sent.on("timeout", () => sent.destroy(new Error(`${new URL(url).host} does not answer`)));
  sent.end(payload);

  const [response] = (await once(sent, "response")) as [IncomingMessage];
  // From here on, errors are reported by the response.
  sent.on("error", () => undefined);
  return response;
}

/** Streams a response that has one JSON document on each line. It fails if nothing arrives for `silentMs`. */
export async function* streamJson<T>(
  url: string,
  credentials: Credentials,
  silentMs: number,
  signal: AbortSignal,
): AsyncGenerator<T> {
  const response = await send(url, credentials, { signal }, silentMs);
  try {
    if (response.statusCode !== 200) throw new Error(`${new URL(url).host} answered ${response.statusCode}`);
    for await (const line of createInterface({ input: response })) yield JSON.parse(line) as T;
  } finally {
    response.destroy();
  }
}

/** Makes one call. A response that is not a JSON object becomes the `message` of the reply's body. */
export async function callJson<T>(url: string, credentials: Credentials, call: JsonCall): Promise<JsonReply<T>> {
  const response = await send(url, credentials, call, call.answerWithinMs ?? ANSWER_WITHIN_MS);
  const status = response.statusCode ?? 0;
  const answer = await text(response);
  const parsed: unknown = answer.startsWith("{") ? JSON.parse(answer) : { message: answer.trim() };
  return { status, ok: status >= 200 && status < 300, body: parsed as JsonReply<T>["body"] };
}
