import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";

const ANSWER_WITHIN_MS = 5_000;

/** Sends a GET as a kubelet's probe does. The request carries no secret, so the server's certificate is not checked. */
export async function probe(url: string, signal: AbortSignal): Promise<IncomingMessage> {
  const options = { signal, agent: false, rejectUnauthorized: false, timeout: ANSWER_WITHIN_MS };
  const get = url.startsWith("https:") ? httpsGet : httpGet;
  const sent = get(url, options);
  sent.on("timeout", () => sent.destroy(new Error("it does not answer")));
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  sent.on("error", () => undefined);
  return response.destroy();
}

export function isProbeOk(url: string, signal: AbortSignal): Promise<boolean> {
  return probe(url, signal).then(
    ({ statusCode }) => statusCode === 200,
    () => false,
  );
}
