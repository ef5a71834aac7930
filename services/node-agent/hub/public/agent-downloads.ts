import { existsSync } from "node:fs";
import { mkdir, open, readFile, stat } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { RELEASE_FORM } from "../../../../libs/admission/rules/project.js";
import { architectureOf, buildAgentPackage, type PackageFormat } from "../../../../libs/agent-package/build.js";
import { INSTALL_SCRIPT_PATH, installScript } from "../../../../libs/agent-package/install-script.js";
import type { AgentBuild } from "../../../../libs/api/index.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { namesIn, replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { packageFile, release } from "../../../../libs/base/package-files.js";
import { Limiter } from "../../../../libs/base/waiting.js";

/** What hosts fetch in order to get an agent, or a newer one. Administrators can add other builds to its folder. */
export class AgentDownloads {
  readonly #folder: string;
  readonly #ca: () => string;
  readonly #digests = new Map<string, Readonly<{ changedAtMs: number; sha256: string }>>();
  readonly #packing = new Limiter(1);

  constructor(folder: string, ca: () => string) {
    this.#folder = folder;
    this.#ca = ca;
  }

  /** Keeps this release's build, so that agents can go back to it after the hub has moved on. */
  async keepOwnBuild(): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await replaceFile(
      join(this.#folder, `${release()}.cjs`),
      await readFile(packageFile("dist/oakum-agent.cjs")),
      0o644,
    );
  }

  async build(version: string): Promise<AgentBuild | undefined> {
    const path = join(this.#folder, `${version}.cjs`);
    const changedAtMs = (await unlessMissing(stat(path)))?.ctimeMs;
    if (changedAtMs === undefined) return undefined;
    let digest = this.#digests.get(version);
    if (digest?.changedAtMs !== changedAtMs) digest = { changedAtMs, sha256: sha256(await readFile(path)) };
    this.#digests.set(version, digest);
    return { version, sha256: digest.sha256 };
  }

  async all(): Promise<(AgentBuild & { size: number })[]> {
    const builds = [];
    for (const name of await namesIn(this.#folder)) {
      const build =
        name.endsWith(".cjs") && RELEASE_FORM.test(name.slice(0, -4)) && (await this.build(name.slice(0, -4)));
      if (build) builds.push({ ...build, size: (await stat(join(this.#folder, name))).size });
    }
    return builds;
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const say = (code: number, text: string): void =>
      void response.writeHead(code, { "content-type": "text/plain" }).end(text);
    if (request.method !== "GET") return say(405, "only GET is served here\n");
    if (request.url === INSTALL_SCRIPT_PATH) return say(200, installScript(this.#ca()));
    try {
      const path = await this.#pathOf(request.url ?? "");
      const file = path && (await unlessMissing(open(path)));
      if (!file) return say(404, "not found\n");
      response.writeHead(200, { "content-length": (await file.stat()).size });
      await pipeline(file.createReadStream(), response);
    } catch (error) {
      if (!response.headersSent) say(503, `the hub has no such package: ${messageOf(error)}\n`);
    }
  }

  async #pathOf(url: string): Promise<string | undefined> {
    const version = /^\/agent\/builds\/(.*)\.cjs$/.exec(url)?.[1] ?? "";
    if (RELEASE_FORM.test(version)) return join(this.#folder, `${version}.cjs`);
    const [, architecture, format] = /^\/agent\/oakum-agent-(amd64|arm64)\.(deb|rpm)$/.exec(url) ?? [];
    if (format === undefined) return undefined;
    const name = `oakum-agent-${release()}-${architecture}.${format}`;
    const path = join(this.#folder, name);
    await this.#packing.run(async () => {
      if (existsSync(path)) return;
      if ((await architectureOf(process.execPath)).deb !== architecture) {
        throw new Error(
          `make ${name} with \`oakum agent-package --node\`, and put it in agent-builds in the hub's data folder`,
        );
      }
      await buildAgentPackage(format as PackageFormat, process.execPath, path);
    });
    return path;
  }
}
