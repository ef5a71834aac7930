// Sends the mirror's HTTP requests to upstreams, through the hub's own proxy and following redirects.
import { rootCertificates } from "node:tls";
import { getProxyForUrl } from "proxy-from-env";
import { Agent, type Dispatcher, Pool, ProxyAgent, request } from "undici";
import type { DownloadContent } from "./download-cache.js";

export type UpstreamResponse = Dispatcher.ResponseData;

export type UpstreamRequest = Readonly<{
  method?: "GET" | "HEAD";
  headers?: Readonly<Record<string, string>>;
  /** PEM certificates to trust besides the usual ones. */
  ca?: string;
}>;

const MAX_REDIRECTS = 10;
/** This is shorter than the timeouts of apt and containerd, so that a host learns the cause of a failure. */
const ANSWER_WITHIN_MS = 20_000;

/** The upstream has answered with something other than success or "not found". */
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
export function ask(
  url: string | URL,
  { method = "GET", headers = {}, ca = "" }: UpstreamRequest = {},
): Promise<UpstreamResponse> {
  return request(url, {
    method,
    // Some content networks refuse a client that does not name itself.
    headers: { "user-agent": "oakum", ...headers },
    dispatcher: dispatcherTrusting(ca),
    maxRedirections: MAX_REDIRECTS,
    headersTimeout: ANSWER_WITHIN_MS,
  });
}

/** Returns the URL that finally answered, or undefined if there was no redirect. */
export function redirectedTo({ context }: UpstreamResponse): URL | undefined {
  const { history = [] } = (context ?? {}) as { history?: URL[] };
  return history.length > 1 ? history.at(-1) : undefined;
}

/** Returns a response's content, or undefined for "not found". Throws for any other failure. */
export async function contentIn({ statusCode, headers, body }: UpstreamResponse): Promise<DownloadContent | undefined> {
  if (statusCode === 200) {
    const length = headers["content-length"];
    return { chunks: body, length: length === undefined ? undefined : Number(length) };
  }
  await body.dump();
  if (statusCode === 404) return undefined;
  throw new RefusedError(statusCode);
}
