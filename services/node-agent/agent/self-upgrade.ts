import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { nameOfBuild } from "../../../libs/agent-package/build-names.js";
import type { AgentBuild } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile } from "../../../libs/base/files.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import { BUILDS_FOLDER, BUILDS_PATH, type Builds, pathOf } from "./builds.js";
import { replaceableNodeVersion } from "./drivers/facts.js";
import { fetchBuild } from "./fetch-build.js";
import type { Gate } from "./gate.js";
import { checkNode, keepRunningNode, nodePathOf, removeOtherNodes, tryNodeOnce } from "./node-switch.js";
import type { Reconciler } from "./reconciler.js";
import type { StateFolder } from "./state-folder.js";

/** The hub may just have been away during the trial. */
const RETRY_TRIAL_MS = 3_600_000;
const RETRY_DOWNLOAD_MS = 60_000;
const DOWNLOAD_MS = 120_000;
const DOWNLOAD_WITH_NODE_MS = 900_000;

type Parts = Readonly<{ release: string; folder: StateFolder; restart(): void }>;
type Refusal = Readonly<{ build: AgentBuild; untilMs: number; warning: string }>;

const isSameBuild = (a: AgentBuild, b: AgentBuild): boolean =>
  a.sha256 === b.sha256 && a.node?.sha256 === b.node?.sha256;

/** Moves the agent to the build that the hub names. The launcher and Node's start script do the falling back. */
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
    // The new Node ended before the launcher ran, so this is the old one. The launcher counts a restart as a failure.
    if (trial.node && process.execPath !== nodePathOf(trial.node)) return this.#parts.restart();
    if (trial.node) await keepRunningNode();
    await this.#keep({ current: { version: trial.version, sha256: trial.sha256, node: undefined } });
    for (const name of await namesIn(BUILDS_FOLDER))
      if (name !== basename(pathOf(trial))) await rm(join(BUILDS_FOLDER, name));
  }

  async follow(
    reconciler: Reconciler,
    gate: Gate,
    publicHub: () => Promise<string>,
    signal: AbortSignal,
  ): Promise<void> {
    let refused = this.#failedTrial();
    while (!signal.aborted) {
      const { assignment } = reconciler;
      const build = this.#moveTo(assignment?.agentBuild);
      const isRefused = build && refused && isSameBuild(refused.build, build) && refused.untilMs > Date.now();
      if (assignment && build && !isRefused && !gate.isShut(assignment)) {
        try {
          await this.#prepareTrial(build, publicHub, signal);
          return this.#parts.restart();
        } catch (error) {
          const warning = `cannot fetch the agent ${nameOfBuild(build)}: ${messageOf(error)}`;
          refused = { build, untilMs: Date.now() + RETRY_DOWNLOAD_MS, warning };
        }
      }
      const warnings = build && refused && isSameBuild(refused.build, build) ? [refused.warning] : [];
      if (warnings.join() !== this.warnings.join()) {
        this.warnings = warnings;
        reconciler.changed.wake();
      }
      // The host may get a library that the new Node lacked, and nothing announces that.
      const retryInMs = warnings.length > 0 ? RETRY_DOWNLOAD_MS : Number.POSITIVE_INFINITY;
      await reconciler.changed.wait(retryInMs, signal);
    }
  }

  /** The build to move to, if this is not it. It names a Node only if that must change too. */
  #moveTo(named: AgentBuild | undefined): AgentBuild | undefined {
    const { current, trial } = this.#builds;
    if (named === undefined || trial) return undefined;
    const ownNode = replaceableNodeVersion();
    if (named.node && ownNode !== "" && named.node.version !== ownNode) return named;
    const isRunning = named.version === this.#parts.release || named.sha256 === current?.sha256;
    return isRunning ? undefined : { ...named, node: undefined };
  }

  #failedTrial(): Refusal | undefined {
    const { failed } = this.#builds;
    if (failed === undefined) return undefined;
    const { release } = this.#parts;
    const running = failed.node ? `${release} on Node ${process.versions.node}` : release;
    const warning = `the agent ${nameOfBuild(failed)} did not reach the hub, so ${running} runs again`;
    return { build: failed, untilMs: failed.atMs + RETRY_TRIAL_MS, warning };
  }

  async #prepareTrial(build: AgentBuild, publicHub: () => Promise<string>, signal: AbortSignal): Promise<void> {
    const { node } = build;
    const ca = (await this.#parts.folder.identity())?.ca;
    // Each Node that has failed would otherwise keep its 100 MB.
    await removeOtherNodes(node);
    await withDeadline(signal, node ? DOWNLOAD_WITH_NODE_MS : DOWNLOAD_MS, async (deadline) =>
      fetchBuild({ publicHub: await publicHub(), ca }, build, deadline),
    );
    if (node) {
      await checkNode(node, signal);
      await tryNodeOnce(node);
    }
    await this.#keep({ current: this.#builds.current, trial: build });
  }

  async #keep(builds: Builds): Promise<void> {
    await replaceFile(BUILDS_PATH, JSON.stringify(builds));
    this.#builds = builds;
  }
}
