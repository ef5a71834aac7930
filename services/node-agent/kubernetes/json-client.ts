import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import type { Credentials } from "../../../libs/pki/identity.js";

export type JsonReply<T> = Readonly<{ status: number; ok: boolean; body: T & Readonly<{ message?: string }> }>;
export type JsonCall = Readonly<{ method?: string; body?: object; contentType?: string; signal: AbortSignal }>;

const ANSWER_WITHIN_MS = 15_000;

/** One HTTPS request with a client certificate, which is all that the API server and etcd need. No proxy is used. */
export async function callJson<T>(
  url: string,
  { ca, certificate, key }: Credentials,
  call: JsonCall,
): Promise<JsonReply<T>> {
  const { body, method = body ? "POST" : "GET", contentType = "application/json", signal } = call;
  const sent = request(url, {
    method,
    ca,
    key,
    cert: certificate,
    signal,
    agent: false,
    timeout: ANSWER_WITHIN_MS,
    headers: { "content-type": contentType },
  });
  sent
    .on("timeout", () => sent.destroy(new Error(`${new URL(url).host} does not answer`)))
    .end(body && JSON.stringify(body));
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  const [status = 0, answer] = [response.statusCode, await text(response)];
  const parsed: unknown = answer.startsWith("{") ? JSON.parse(answer) : { message: answer.trim() };
  return { status, ok: status >= 200 && status < 300, body: parsed as JsonReply<T>["body"] };
}
