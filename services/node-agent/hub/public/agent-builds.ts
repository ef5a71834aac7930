import { randomUUID } from "node:crypto";
import { copyFile, mkdir, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { nodeFileName, parseNodeFileName } from "../../../../libs/agent-package/build-names.js";
import { inspectNode, OWN_ARCHITECTURE, OWN_NODE } from "../../../../libs/agent-package/portable-node.js";
import type { AgentBuild, NodeBuild } from "../../../../libs/api/index.js";
import { sha256OfFile } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { namesIn, replaceFile, unlessMissing } from "../../../../libs/base/files.js";
import { packageFile, release } from "../../../../libs/base/package-files.js";
import { RELEASE_FORM } from "../../../../libs/model/kinds/project/admit.js";
import type { Logger } from "../../../../libs/telemetry/log.js";

/**
 * The folder of builds that agents upgrade to: each release's program and its Node.js. Administrators can add to it.
 */
export class AgentBuilds {
  readonly folder: string;
  readonly #log: Logger;
  readonly #digests = new Map<string, Readonly<{ changedAtMs: number; sha256: Promise<string> }>>();
  #ownNodeKept: Promise<void> | undefined;

  constructor(folder: string, log: Logger) {
    this.folder = folder;
    this.#log = log;
  }

  /** Keeps this release's build, so that agents can go back to it after the hub has moved on. */
  async keepOwnBuild(): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    await replaceFile(
      join(this.folder, `${release()}.cjs`),
      await readFile(packageFile("dist/oakum-agent.cjs")),
      0o644,
    );
    await inspectNode(OWN_NODE).catch((error: unknown) =>
      this.#log.warn({ error: messageOf(error) }, "the hub cannot make the agent's package or give hosts its Node"),
    );
  }

  /**
   * Finds a release's build. If an architecture is given, the build also names the release's Node.js for it, if there
   * is one.
   */
  async find(version: string, architecture?: string): Promise<AgentBuild | undefined> {
    const sha256 = await this.#digestOf(`${version}.cjs`);
    if (sha256 === undefined) return undefined;
    const node = architecture === undefined ? undefined : await this.#nodeOf(version, architecture);
    return { version, sha256, node };
  }

  async all(): Promise<(AgentBuild & { size: number })[]> {
    const builds = [];
    for (const name of await namesIn(this.folder)) {
      const build = isProgramName(name) && (await this.find(name.slice(0, -4)));
      if (build) builds.push({ ...build, size: (await stat(join(this.folder, name))).size });
    }
    return builds;
  }

  /** Returns the path of a build's file, or undefined if the name is not that of a build. */
  async pathOf(name: string): Promise<string | undefined> {
    const node = parseNodeFileName(name);
    // Another hub may have offered this build, so this one may not have copied its Node.js yet.
    if (node?.release === release()) await this.#keepOwnNode();
    return node || isProgramName(name) ? join(this.folder, name) : undefined;
  }

  async #nodeOf(version: string, architecture: string): Promise<NodeBuild | undefined> {
    if (version === release()) await this.#keepOwnNode();
    const [nodeVersion] = await this.#nodeVersionsOf(version, architecture);
    if (nodeVersion === undefined) return undefined;
    const sha256 = await this.#digestOf(nodeFileName(version, nodeVersion, architecture));
    return sha256 === undefined ? undefined : { version: nodeVersion, sha256 };
  }

  /** Lists the versions of Node.js that a release has for an architecture, newest first. */
  async #nodeVersionsOf(version: string, architecture: string): Promise<string[]> {
    const nodes = (await namesIn(this.folder)).flatMap((name) => parseNodeFileName(name) ?? []);
    const fitting = nodes.filter((node) => node.release === version && node.architecture === architecture);
    return fitting.map(({ nodeVersion }) => nodeVersion).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
  }

  /** Node.js is large, so it is copied only once a Project asks for this release. */
  #keepOwnNode(): Promise<void> {
    this.#ownNodeKept ??= this.#copyOwnNode().catch((error: unknown) =>
      this.#log.warn({ error: messageOf(error) }, "the hub cannot give hosts its Node"),
    );
    return this.#ownNodeKept;
  }

  async #copyOwnNode(): Promise<void> {
    await inspectNode(OWN_NODE);
    const pathFor = (version: string): string => join(this.folder, nodeFileName(release(), version, OWN_ARCHITECTURE));
    const draft = join(this.folder, `.node-${randomUUID()}`);
    try {
      await mkdir(this.folder, { recursive: true });
      await copyFile(OWN_NODE, draft);
      await rename(draft, pathFor(process.versions.node));
    } finally {
      await rm(draft, { force: true });
    }
    // Other versions are removed, so that hosts follow the hub even when it goes back to an earlier Node.js.
    for (const version of await this.#nodeVersionsOf(release(), OWN_ARCHITECTURE)) {
      if (version !== process.versions.node) await rm(pathFor(version), { force: true });
    }
  }

  async #digestOf(name: string): Promise<string | undefined> {
    const path = join(this.folder, name);
    const changedAtMs = (await unlessMissing(stat(path)))?.ctimeMs;
    if (changedAtMs === undefined) return undefined;
    let digest = this.#digests.get(name);
    if (digest?.changedAtMs !== changedAtMs) {
      digest = { changedAtMs, sha256: sha256OfFile(path) };
      this.#digests.set(name, digest);
    }
    return digest.sha256.catch((error: unknown) => {
      this.#digests.delete(name);
      throw error;
    });
  }
}

function isProgramName(name: string): boolean {
  return name.endsWith(".cjs") && RELEASE_FORM.test(name.slice(0, -4));
}
