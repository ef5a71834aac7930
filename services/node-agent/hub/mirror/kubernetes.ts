import { timingSafeEqual } from "node:crypto";
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import type { KubernetesSources, Registry, SecretKey } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { codeOf, messageOf } from "../../../../libs/base/errors.js";
import { packagesUrl } from "../../../../libs/model/kubernetes/package-sources.js";
import type { Logger } from "../../../../libs/telemetry/log.js";
import { DownloadCache, type DownloadContent } from "./download-cache.js";
import { IMAGES_PATH, KUBERNETES_REGISTRY, namesApiRoot, PACKAGES_PATH, registryUrl } from "./paths.js";
import { RegistryClient, type UpstreamRegistry } from "./registry-client.js";
import { ask, basicLogin, contentIn, RefusedError } from "./upstream.js";

export type MirrorProjects = Readonly<{
  /** Returns a project's upstreams, or undefined if there is no such project or it has no use for the mirror. */
  sourcesOf(project: string): Promise<Partial<KubernetesSources> | undefined>;
  secretEntry(project: string, key: SecretKey): Promise<string>;
  imagesPassword(project: string): string;
}>;

type MirrorReply = Readonly<{
  status: number;
  reason?: string;
  headers?: OutgoingHttpHeaders;
  content?: DownloadContent;
}>;

const INDEX_STAYS_FRESH_MS = 5 * 60_000;
const NOT_FOUND: MirrorReply = { status: 404 };

// No part of a path may start with a dot, which rules out `..`.
const PACKAGE_FILE = /^([a-z0-9-]+)\/\w+\/(core:\/stable:\/v\d+\.\d+\/(?:deb|rpm)(?:\/\w[\w.+~-]*)+)$/;
const IMAGE_FILE = /^([a-z0-9-]+)\/([\w.:-]+)\/v2((?:\/[a-z0-9][\w.-]*)+)\/(manifests|blobs)\/(\w[\w.:-]*)$/;

/** apt escapes some characters that need no escape, and keeps the `./` of a flat repository. */
function plainPath(url: string): string {
  const [path = ""] = url.split("?");
  return path.replace(/%(2b|3a|7e)/gi, decodeURIComponent).replaceAll("/./", "/");
}

const isSameText = (a: string, b: string): boolean => timingSafeEqual(Buffer.from(sha256(a)), Buffer.from(sha256(b)));

/**
 * apt and containerd show the status line's reason to the user. It names no address, as the caller may be anonymous.
 */
function failure(error: unknown): MirrorReply {
  const cause = error instanceof RefusedError ? error.message : (codeOf(error) ?? "the hub's log says why");
  return { status: 502, reason: `The hub cannot fetch this from its upstream: ${cause}` };
}

/** A caching mirror of the Kubernetes packages and the registries that a Project names, and of nothing else. */
export class KubernetesMirror {
  readonly #cache: DownloadCache;
  readonly #projects: MirrorProjects;
  readonly #log: Logger;
  readonly #registries = new RegistryClient();

  constructor(folder: string, projects: MirrorProjects, log: Logger) {
    this.#cache = new DownloadCache(folder);
    this.#projects = projects;
    this.#log = log;
  }

  prune(nowMs: number): Promise<void> {
    return this.#cache.prune(nowMs);
  }

  static serves(url: string): boolean {
    return url.startsWith(PACKAGES_PATH) || url.startsWith(IMAGES_PATH);
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const { status, reason, headers, content } = await this.#answer(request);
      const length = content?.length === undefined ? {} : { "content-length": content.length };
      response.writeHead(status, reason, { ...headers, ...length });
      await pipeline(content?.chunks ?? [], response);
    } catch (error) {
      // A host that hangs up is not a failure of the mirror.
      if (codeOf(error) === "ERR_STREAM_PREMATURE_CLOSE") return;
      this.#log.warn({ path: request.url, error: messageOf(error) }, "the mirror cannot fetch a file");
      const { status, reason } = failure(error);
      if (!response.headersSent) response.writeHead(status, reason).end();
    }
  }

  async #answer(request: IncomingMessage): Promise<MirrorReply> {
    if (request.method !== "GET" && request.method !== "HEAD") return { status: 405 };
    const path = plainPath(request.url ?? "");
    if (path.startsWith(PACKAGES_PATH)) return this.#packageFile(path.slice(PACKAGES_PATH.length));
    return this.#imageFile(path.slice(IMAGES_PATH.length), request);
  }

  /** Packages are public, so anyone may fetch them. Hosts check the signatures themselves. */
  async #packageFile(path: string): Promise<MirrorReply> {
    const [, project, file] = PACKAGE_FILE.exec(path) ?? [];
    const sources = project && (await this.#projects.sourcesOf(project));
    if (!sources || file === undefined) return NOT_FOUND;
    const url = new URL(`${packagesUrl(sources.packages ?? {})}/${file.replaceAll("+", "%2B")}`);
    if (!url.protocol.startsWith("http")) return NOT_FOUND;

    const content = await this.#cache.get({
      key: url.href,
      freshForMs: /\.(deb|rpm)$/.test(file) ? Number.POSITIVE_INFINITY : INDEX_STAYS_FRESH_MS,
      fetch: async () => contentIn(await ask(url)),
    });
    return content ? { status: 200, content } : NOT_FOUND;
  }

  async #imageFile(path: string, { method, headers }: IncomingMessage): Promise<MirrorReply> {
    const [, project, name = "", below = "", kind, reference = ""] = IMAGE_FILE.exec(path) ?? [];
    if (project === undefined) return NOT_FOUND;
    if (!isSameText(headers.authorization ?? "", basicLogin(project, this.#projects.imagesPassword(project))))
      return { status: 403, reason: "Only a project's own hosts may pull through the hub" };
    const registry = await this.#registryNamed(project, name);
    if (registry === undefined)
      return { status: 403, reason: `Add ${name} to the Project's kubernetes.registries, to pull from it` };

    const image = below.slice(1);
    const file = `${kind}/${reference}`;
    const [, digest] = /^sha256:([0-9a-f]{64})$/.exec(reference) ?? [];
    if (kind === "blobs" && method === "GET" && digest !== undefined) {
      const content = await this.#cache.get({
        key: JSON.stringify([project, registry.apiRoot, image, digest]),
        freshForMs: Number.POSITIVE_INFINITY,
        sha256: digest,
        fetch: async () => contentIn(await this.#registries.ask(registry, image, file)),
      });
      return content ? { status: 200, content } : NOT_FOUND;
    }

    // A tag can move, so the upstream is asked for each manifest.
    const options = {
      method: method === "HEAD" ? "HEAD" : "GET",
      headers: { accept: headers.accept ?? "*/*" },
    } as const;
    const answer = await this.#registries.ask(registry, image, file, options);
    const content = await contentIn(answer);
    const passed = Object.entries(answer.headers).filter(([key]) => /^(content-type|docker-content-digest)$/.test(key));
    return content ? { status: 200, headers: Object.fromEntries(passed), content } : NOT_FOUND;
  }

  async #registryNamed(project: string, name: string): Promise<UpstreamRegistry | undefined> {
    const sources = await this.#projects.sourcesOf(project);
    const declared: Partial<Registry> | undefined = entryOf(sources?.registries ?? {}, name);
    if (sources === undefined || (declared === undefined && name !== KUBERNETES_REGISTRY)) return undefined;
    const { mirror = "", ca = "", username = "", password } = declared ?? {};
    const url = registryUrl(name, mirror);
    return {
      apiRoot: namesApiRoot(url) ? url : `${url}/v2`,
      ca,
      username,
      password: password ? await this.#projects.secretEntry(project, password) : "",
    };
  }
}
