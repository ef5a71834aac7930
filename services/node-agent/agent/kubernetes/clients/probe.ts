import { once } from "node:events";
import { get as getPlainly, type IncomingMessage } from "node:http";
import { get as getSecurely } from "node:https";

const ANSWER_WITHIN_MS = 5_000;

/** Asks as a kubelet's probe does: it sends nothing of worth, and so checks no certificate. */
export async function probe(url: string, signal: AbortSignal): Promise<IncomingMessage> {
  const options = { signal, agent: false, rejectUnauthorized: false, timeout: ANSWER_WITHIN_MS };
  const sent = (url.startsWith("https:") ? getSecurely : getPlainly)(url, options);
  sent.on("timeout", () => sent.destroy(new Error("it does not answer")));
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  sent.on("error", () => undefined);
  return response.destroy();
}

export function passes(url: string, signal: AbortSignal): Promise<boolean> {
  return probe(url, signal).then(
    ({ statusCode }) => statusCode === 200,
    () => false,
  );
}
