import { existsSync } from "node:fs";
import { mkdir, open } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { buildAgentPackage } from "../../../../libs/agent-package/build.js";
import { INSTALL_SCRIPT_PATH, installScript } from "../../../../libs/agent-package/install-script.js";
import { inspectNode, OWN_ARCHITECTURE, OWN_NODE } from "../../../../libs/agent-package/portable-node.js";
import type { PackageFormat } from "../../../../libs/agent-package/system-package.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { namesIn, unlessMissing } from "../../../../libs/base/files.js";
import { release } from "../../../../libs/base/package-files.js";
import { Limiter } from "../../../../libs/base/waiting.js";
import type { AgentBuilds } from "./agent-builds.js";

const packageName = (architecture: string, format: PackageFormat): string =>
  `oakum-agent-${release()}-${architecture}.${format}`;

const howToProvide = (name: string): string =>
  `make ${name} with \`oakum agent-package --node\`, and put it in agent-builds in the hub's data folder`;

const cannotPack = (error: unknown, name: string): string =>
  `the hub cannot pack the agent: ${messageOf(error)}. Or ${howToProvide(name)}`;

/** Serves what hosts fetch in order to get an agent, or a newer one. */
export class AgentDownloads {
  readonly #builds: AgentBuilds;
  readonly #ca: () => string;
  readonly #packing = new Limiter(1);
  /**
   * The formats that this process has packed. A package left by an earlier process may hold another or a broken
   * Node.js.
   */
  readonly #packed = new Set<PackageFormat>();

  constructor(builds: AgentBuilds, ca: () => string) {
    this.#builds = builds;
    this.#ca = ca;
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    function reply(code: number, text: string): void {
      response.writeHead(code, { "content-type": "text/plain" }).end(text);
    }
    if (request.method !== "GET") return reply(405, "only GET is served here\n");
    if (request.url === INSTALL_SCRIPT_PATH) return reply(200, installScript(this.#ca()));
    try {
      const path = await this.#pathOf(request.url ?? "");
      const file = path && (await unlessMissing(open(path)));
      if (!file) return reply(404, "not found\n");
      response.writeHead(200, { "content-length": (await file.stat()).size });
      await pipeline(file.createReadStream(), response);
    } catch (error) {
      if (!response.headersSent) reply(503, `${messageOf(error)}\n`);
    }
  }

  async #pathOf(url: string): Promise<string | undefined> {
    const name = /^\/agent\/builds\/(.*)$/.exec(url)?.[1];
    if (name !== undefined) return this.#builds.pathOf(name);
    const [, architecture, format] = /^\/agent\/oakum-agent-(amd64|arm64)\.(deb|rpm)$/.exec(url) ?? [];
    return architecture && this.#packageFor(architecture, format as PackageFormat);
  }

  /** Explains why no host could download a package from this hub, or returns undefined if one could. */
  async packageProblem(): Promise<string | undefined> {
    const names = await namesIn(this.#builds.folder);
    if (names.some((name) => name.startsWith(`oakum-agent-${release()}-`))) return undefined;
    try {
      await inspectNode(OWN_NODE);
      return undefined;
    } catch (error) {
      return cannotPack(error, packageName(OWN_ARCHITECTURE, "deb"));
    }
  }

  /** A package that an administrator has provided takes precedence over the hub's own. */
  async #packageFor(architecture: string, format: PackageFormat): Promise<string> {
    const name = packageName(architecture, format);
    const provided = join(this.#builds.folder, name);
    if (existsSync(provided)) return provided;
    if (architecture !== OWN_ARCHITECTURE) {
      const cause = `this host is ${architecture}, and the hub packs the agent only for ${OWN_ARCHITECTURE}`;
      throw new Error(`${cause}; ${howToProvide(name)}`);
    }
    try {
      return await this.#packing.run(() => this.#pack(format));
    } catch (cause) {
      throw new Error(cannotPack(cause, name), { cause });
    }
  }

  async #pack(format: PackageFormat): Promise<string> {
    const folder = join(this.#builds.folder, "packed");
    const path = join(folder, `oakum-agent.${format}`);
    if (this.#packed.has(format) && existsSync(path)) return path;
    await mkdir(folder, { recursive: true });
    await buildAgentPackage(format, OWN_NODE, path);
    this.#packed.add(format);
    return path;
  }
}
