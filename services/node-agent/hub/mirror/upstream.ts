// How the hub asks an upstream: through its own proxy, and following redirects.
import { rootCertificates } from "node:tls";
import { getProxyForUrl } from "proxy-from-env";
import { Agent, type Dispatcher, Pool, ProxyAgent, request } from "undici";
import type { Content } from "./download-cache.js";

export type Answer = Dispatcher.ResponseData;

export type Question = Readonly<{
  method?: "GET" | "HEAD";
  headers?: Readonly<Record<string, string>>;
  /** PEM certificates to trust besides the usual ones. */
  ca?: string;
}>;

const MAX_REDIRECTS = 10;
/** Shorter than the patience of apt and containerd, so that a host hears the cause and not only of a timeout. */
const ANSWER_WITHIN_MS = 20_000;

/** The upstream has answered, and neither with what was asked for nor with "not found". */
export class RefusedError extends Error {
  constructor(status: number) {
    super(`it answered ${status}`);
  }
}

const dispatchers = new Map<string, Dispatcher>();

function dispatcherTrusting(ca: string): Dispatcher {
  const tls = ca ? { ca: [...rootCertificates, ca] } : {};
  function connectTo(origin: string | URL): Dispatcher {
    const proxy = getProxyForUrl(String(origin));
    return proxy ? new ProxyAgent({ uri: proxy, requestTls: tls }) : new Pool(origin, { connect: tls });
  }
  const dispatcher = dispatchers.get(ca) ?? new Agent({ factory: connectTo });
  dispatchers.set(ca, dispatcher);
  return dispatcher;
}

export function basicLogin(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

/** undici drops `authorization` when a redirect leads to another origin, such as a registry's storage. */
export function ask(url: string | URL, { method = "GET", headers = {}, ca = "" }: Question = {}): Promise<Answer> {
  return request(url, {
    method,
    // Some content networks refuse a client that does not name itself.
    headers: { "user-agent": "oakum", ...headers },
    dispatcher: dispatcherTrusting(ca),
    maxRedirections: MAX_REDIRECTS,
    headersTimeout: ANSWER_WITHIN_MS,
  });
}

/** Where the answer came from. Undefined if it followed no redirect. */
export function redirectedTo({ context }: Answer): URL | undefined {
  const { history = [] } = (context ?? {}) as { history?: URL[] };
  return history.length > 1 ? history.at(-1) : undefined;
}

/** Resolves to undefined for "not found", and throws for any other answer but success. */
export async function contentIn({ statusCode, headers, body }: Answer): Promise<Content | undefined> {
  if (statusCode === 200) {
    const length = headers["content-length"];
    return { chunks: body, length: length === undefined ? undefined : Number(length) };
  }
  await body.dump();
  if (statusCode === 404) return undefined;
  throw new RefusedError(statusCode);
}
