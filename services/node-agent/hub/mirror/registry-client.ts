import {
  ask,
  basicLogin,
  RefusedError,
  redirectedTo,
  type UpstreamRequest,
  type UpstreamResponse,
} from "./upstream.js";

/** `apiRoot` includes `/v2`. `username` is empty for a registry with no login. */
export type UpstreamRegistry = Readonly<{ apiRoot: string; ca: string; username: string; password: string }>;

const MAX_TOKENS = 1_000;

/**
 * Parses a `Bearer` challenge into its parameters, such as `realm` and `service`. Returns undefined for other
 * challenges.
 */
export function bearerChallenge(header: string): Record<string, string> | undefined {
  if (!/^Bearer\s/i.test(header)) return undefined;
  const parameters = [...header.matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]+))/g)];
  return Object.fromEntries(
    parameters.map(([, name = "", quoted, bare]) => [name.toLowerCase(), quoted ?? bare ?? ""]),
  );
}

function loginOf({ username, password }: UpstreamRegistry): Record<string, string> {
  return username === "" ? {} : { authorization: basicLogin(username, password) };
}

async function fetchToken(
  registry: UpstreamRegistry,
  image: string,
  challenge: Record<string, string>,
): Promise<string> {
  const { realm = "", service, scope = `repository:${image}:pull` } = challenge;
  const url = new URL(realm);
  if (url.protocol !== "https:" && registry.apiRoot.startsWith("https:"))
    throw new Error("its token service is not behind TLS");
  if (service) url.searchParams.set("service", service);
  url.searchParams.set("scope", scope);
  const { statusCode, body } = await ask(url, { headers: loginOf(registry), ca: registry.ca });
  if (statusCode !== 200) {
    await body.dump();
    throw new RefusedError(statusCode);
  }
  const granted = (await body.json()) as { token?: string; access_token?: string };
  return granted.token || granted.access_token || "";
}

/** Asks registries for images, and answers their challenges for a token. */
export class RegistryClient {
  /** Tokens are kept without their lifetimes, because an expired token simply draws a new challenge. */
  readonly #tokens = new Map<string, string>();

  /** Requests one file of an image. `path` is relative to the image's name, such as `manifests/3.10`. */
  async ask(
    registry: UpstreamRegistry,
    image: string,
    path: string,
    options: UpstreamRequest = {},
  ): Promise<UpstreamResponse> {
    const key = JSON.stringify([registry, image]);
    const attempt = (token: string | undefined): Promise<UpstreamResponse> => {
      const login = token === undefined ? loginOf(registry) : { authorization: `Bearer ${token}` };
      const headers = { ...options.headers, ...login };
      return ask(`${registry.apiRoot}/${image}/${path}`, { ...options, headers, ca: registry.ca });
    };

    const answer = await attempt(this.#tokens.get(key));
    const challenge = bearerChallenge(String(answer.headers["www-authenticate"]));
    if (answer.statusCode !== 401 || challenge === undefined) return answer;
    await answer.body.dump();

    const elsewhere = redirectedTo(answer);
    if (elsewhere && elsewhere.origin !== new URL(registry.apiRoot).origin) {
      // The login is only for the configured registry, so another server's challenge is answered without it.
      const anonymous = await fetchToken({ ...registry, username: "" }, image, challenge);
      const headers = { ...options.headers, authorization: `Bearer ${anonymous}` };
      return ask(elsewhere, { ...options, headers, ca: registry.ca });
    }
    const token = await fetchToken(registry, image, challenge);
    if (this.#tokens.size >= MAX_TOKENS) this.#tokens.clear();
    this.#tokens.set(key, token);
    return attempt(token);
  }
}
