// Asks a GitSource to run, for an API call or for a webhook.
import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { GetRequest, GitSource } from "../api/index.js";
import { kinds, type Whole } from "../api/kinds.js";
import { messageOf } from "../base/errors.js";
import { retryConflicts, type Store } from "../store/store.js";
import { type NewEvent, updateStatus } from "../store/writes.js";
import type { ServiceContext } from "./process/service.js";
import { getResource } from "./resources/reads.js";
import { readSecretEntry } from "./secret-entries.js";

export const WEBHOOK_PATH = "/git/";
/** This is the largest payload that GitHub sends. */
const MAX_BODY_BYTES = 25 * 1024 * 1024;

/** What else to commit together with a request. `accepted` names a force-pushed commit that may now be applied. */
type RequestExtras = Readonly<{ accepted?: string; events?: readonly NewEvent[]; actor?: string }>;

/** Records a request for a run in the store, so that whichever replica leads sees it. Returns the request's number. */
export function requestRun(
  store: Store,
  target: GetRequest,
  extra: (source: Whole<GitSource>) => RequestExtras = () => ({}),
): Promise<number> {
  return retryConflicts(async () => {
    const source = await getResource(store, kinds.gitSource, target);
    const { accepted = source.status.accepted, ...transaction } = extra(source);
    const requests = source.status.requests + 1;
    await store.commit({ ...transaction, writes: [updateStatus(kinds.gitSource, source, { requests, accepted })] });
    return requests;
  });
}

async function answer(context: ServiceContext, request: IncomingMessage): Promise<[code: number, text: string]> {
  if (request.method !== "POST") return [405, "only POST is served here"];
  const [, project, name] = /^\/git\/([a-z0-9-]{1,63})\/([a-z0-9-]{1,63})$/.exec(request.url ?? "") ?? [];
  const signature = /^sha256=([0-9a-f]{64})$/.exec(String(request.headers["x-hub-signature-256"]))?.[1];
  // Every failure gets the same answer, so that a caller cannot learn which sources exist.
  const refusal: [number, string] = [
    403,
    "POST to /git/PROJECT/SOURCE, with X-Hub-Signature-256 made from that source's webhookSecret",
  ];
  if (!project || !name || !signature) return refusal;
  const source = await context.store.get(kinds.gitSource, project, name);
  const key = source?.spec.webhookSecret;
  if (key === undefined) return refusal;

  const secret = await readSecretEntry(context, project, key);
  const hmac = createHmac("sha256", secret.trim());
  let bodyBytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    bodyBytes += chunk.length;
    if (bodyBytes > MAX_BODY_BYTES) return refusal;
    hmac.update(chunk);
  }
  if (!timingSafeEqual(hmac.digest(), Buffer.from(signature, "hex"))) return refusal;

  await requestRun(context.store, { project, name });
  return [202, "it runs now"];
}

/**
 * The body is used only to check the signature. What is applied comes from a fetch, so a replayed call does no harm.
 */
export async function serveWebhook(
  context: ServiceContext,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const [code, text] = await answer(context, request).catch((error: unknown) => {
    context.log.warn({ error: messageOf(error) }, "cannot take a webhook");
    return [503, "oakum cannot take this now; its log says why"] as const;
  });
  response.writeHead(code, { "content-type": "text/plain", connection: "close" }).end(`${text}\n`);
}
