import { once } from "node:events";
import { mkdir, rm } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import { basename, join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { AgentBuild } from "../../../libs/api/index.js";
import { parseAddress } from "../../../libs/base/address.js";
import { sha256 } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile } from "../../../libs/base/files.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import { SERVER_NAME } from "../../../libs/pki/identity.js";
import { BUILDS_FOLDER, BUILDS_PATH, type Builds, pathOf } from "./builds.js";
import type { Gate } from "./gate.js";
import type { Reconciler } from "./reconciler.js";
import type { StateFolder } from "./state-folder.js";

/** The hub may just have been away during the trial. */
const RETRY_TRIAL_MS = 3_600_000;
const RETRY_DOWNLOAD_MS = 60_000;

type Parts = Readonly<{ release: string; folder: StateFolder; restart(): void }>;

/** Moves the agent to the build that the hub names. The launcher does the falling back. */
export class SelfUpgrade {
  warnings: string[] = [];
  readonly #parts: Parts;
  #builds: Builds;

  constructor(parts: Parts, builds: Builds) {
    this.#parts = parts;
    this.#builds = builds;
  }

  static async open(parts: Parts): Promise<SelfUpgrade> {
    return new SelfUpgrade(parts, (await readJson<Builds>(BUILDS_PATH)) ?? {});
  }

  /** This build has had an assignment from the hub, and so it stays. */
  async confirm(): Promise<void> {
    const { trial } = this.#builds;
    if (!trial?.started) return;
    await this.#keep({ current: { version: trial.version, sha256: trial.sha256 } });
    for (const name of await namesIn(BUILDS_FOLDER))
      if (name !== basename(pathOf(trial))) await rm(join(BUILDS_FOLDER, name));
  }

  async follow(
    reconciler: Reconciler,
    gate: Gate,
    publicHub: () => Promise<string>,
    signal: AbortSignal,
  ): Promise<void> {
    let refused: Readonly<{ sha256: string; untilMs: number; warning: string }> | undefined;
    const { failed } = this.#builds;
    if (failed) {
      const warning = `the agent ${failed.version} did not reach the hub, so ${this.#parts.release} runs again`;
      refused = { sha256: failed.sha256, untilMs: failed.atMs + RETRY_TRIAL_MS, warning };
    }
    while (!signal.aborted) {
      const { assignment } = reconciler;
      const { current, trial } = this.#builds;
      const build = assignment?.agentBuild;
      const wanted = build && !trial && build.version !== this.#parts.release && build.sha256 !== current?.sha256;
      const isRefused = refused?.sha256 === build?.sha256 && (refused?.untilMs ?? 0) > Date.now();
      if (wanted && !isRefused && !gate.isShut(assignment)) {
        try {
          await withDeadline(signal, 120_000, async (deadline) => this.#fetch(build, await publicHub(), deadline));
          await this.#keep({ current, trial: build });
          return this.#parts.restart();
        } catch (error) {
          const warning = `cannot fetch the agent ${build.version}: ${messageOf(error)}`;
          refused = { sha256: build.sha256, untilMs: Date.now() + RETRY_DOWNLOAD_MS, warning };
        }
      }
      const warnings = wanted && refused?.sha256 === build.sha256 ? [refused.warning] : [];
      if (warnings.join() !== this.warnings.join()) {
        this.warnings = warnings;
        reconciler.news.wake();
      }
      await reconciler.news.wait(Number.POSITIVE_INFINITY, signal);
    }
  }

  async #fetch(build: AgentBuild, publicHub: string, signal: AbortSignal): Promise<void> {
    const { folder } = this.#parts;
    const path = `/agent/builds/${encodeURIComponent(build.version)}.cjs`;
    const request = get({
      ...parseAddress(publicHub),
      path,
      signal,
      servername: SERVER_NAME,
      ca: (await folder.identity())?.ca,
    });
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const content = await buffer(response);
    if (response.statusCode !== 200) throw new Error(`the hub answered ${response.statusCode}`);
    if (sha256(content) !== build.sha256) throw new Error("what came has another digest than the hub named");
    await mkdir(BUILDS_FOLDER, { recursive: true });
    await replaceFile(pathOf(build), content);
  }

  async #keep(builds: Builds): Promise<void> {
    await replaceFile(BUILDS_PATH, JSON.stringify(builds));
    this.#builds = builds;
  }
}
