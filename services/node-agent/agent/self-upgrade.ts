import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { nameOfBuild } from "../../../libs/agent-package/build-names.js";
import type { AgentBuild } from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile } from "../../../libs/base/files.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import { BUILDS_FOLDER, BUILDS_PATH, type Builds, buildPathOf } from "./builds.js";
import { replaceableNodeVersion } from "./drivers/facts.js";
import { fetchBuild } from "./fetch-build.js";
import type { Gate } from "./gate.js";
import { checkNode, keepRunningNode, nodePathOf, removeOtherNodes, tryNodeOnce } from "./node-switch.js";
import type { Reconciler } from "./reconciler.js";
import type { StateFolder } from "./state-folder.js";

/** A build that failed its trial gets another, because the hub may just have been away. */
const RETRY_TRIAL_MS = 3_600_000;
const RETRY_DOWNLOAD_MS = 60_000;
const DOWNLOAD_TIMEOUT_MS = 120_000;
const DOWNLOAD_WITH_NODE_TIMEOUT_MS = 900_000;

type UpgradeParts = Readonly<{ release: string; folder: StateFolder; restart(): void }>;
type FailedUpgrade = Readonly<{ build: AgentBuild; retryAtMs: number; warning: string }>;

function isSameBuild(first: AgentBuild, second: AgentBuild): boolean {
  return first.sha256 === second.sha256 && first.node?.sha256 === second.node?.sha256;
}

/** Moves the agent to the build that the hub names. If that fails, the launcher and Node's start script fall back. */
export class SelfUpgrade {
  warnings: string[] = [];
  readonly #parts: UpgradeParts;
  #builds: Builds;
  #lastFailure: FailedUpgrade | undefined;

  constructor(parts: UpgradeParts, builds: Builds) {
    this.#parts = parts;
    this.#builds = builds;
    this.#lastFailure = this.#failedTrial();
  }

  static async open(parts: UpgradeParts): Promise<SelfUpgrade> {
    return new SelfUpgrade(parts, (await readJson<Builds>(BUILDS_PATH)) ?? {});
  }

  /** Makes a build on trial the current one. It is called when the agent has received an assignment from the hub. */
  async confirm(): Promise<void> {
    const { trial } = this.#builds;
    if (!trial?.started) return;

    // If the new Node ended before the launcher ran, this is the old Node. The launcher counts a restart as a failure.
    if (trial.node && process.execPath !== nodePathOf(trial.node)) return this.#parts.restart();
    if (trial.node) await keepRunningNode();

    await this.#store({ current: { version: trial.version, sha256: trial.sha256, node: undefined } });
    for (const name of await namesIn(BUILDS_FOLDER)) {
      if (name !== basename(buildPathOf(trial))) await rm(join(BUILDS_FOLDER, name));
    }
  }

  /** Waits for an assignment that names another build, fetches that build, and restarts the agent. */
  async follow(
    reconciler: Reconciler,
    gate: Gate,
    findPublicHub: () => Promise<string>,
    signal: AbortSignal,
  ): Promise<void> {
    while (!signal.aborted) {
      const { assignment } = reconciler;
      const build = this.#upgradeTarget(assignment?.agentBuild);
      if (assignment && build && this.#isDue(build) && !gate.isReadOnly(assignment)) {
        const isReady = await this.#tryToPrepare(build, findPublicHub, signal);
        if (isReady) return this.#parts.restart();
      }

      const warning = this.#failureOf(build)?.warning;
      if (warning !== this.warnings[0]) {
        this.warnings = warning === undefined ? [] : [warning];
        reconciler.changed.wake();
      }
      // The host may get a library that the new Node lacked, and no event announces that.
      await reconciler.changed.wait(warning === undefined ? Number.POSITIVE_INFINITY : RETRY_DOWNLOAD_MS, signal);
    }
  }

  /** Returns the build to move to, unless it runs already. The result names a Node only if that has to change too. */
  #upgradeTarget(named: AgentBuild | undefined): AgentBuild | undefined {
    const { current, trial } = this.#builds;
    if (named === undefined || trial) return undefined;

    const ownNode = replaceableNodeVersion();
    if (named.node && ownNode !== "" && named.node.version !== ownNode) return named;
    const isRunning = named.version === this.#parts.release || named.sha256 === current?.sha256;
    return isRunning ? undefined : { ...named, node: undefined };
  }

  #failureOf(build: AgentBuild | undefined): FailedUpgrade | undefined {
    const failure = this.#lastFailure;
    return build && failure && isSameBuild(failure.build, build) ? failure : undefined;
  }

  #isDue(build: AgentBuild): boolean {
    const failure = this.#failureOf(build);
    return failure === undefined || failure.retryAtMs <= Date.now();
  }

  #failedTrial(): FailedUpgrade | undefined {
    const { failed } = this.#builds;
    if (failed === undefined) return undefined;

    const { release } = this.#parts;
    const running = failed.node ? `${release} on Node ${process.versions.node}` : release;
    const warning = `the agent ${nameOfBuild(failed)} did not reach the hub, so ${running} runs again`;
    return { build: failed, retryAtMs: failed.atMs + RETRY_TRIAL_MS, warning };
  }

  /** Resolves to whether the next start will try the build. */
  async #tryToPrepare(build: AgentBuild, findPublicHub: () => Promise<string>, signal: AbortSignal): Promise<boolean> {
    try {
      await this.#prepareTrial(build, findPublicHub, signal);
      return true;
    } catch (error) {
      const warning = `cannot fetch the agent ${nameOfBuild(build)}: ${messageOf(error)}`;
      this.#lastFailure = { build, retryAtMs: Date.now() + RETRY_DOWNLOAD_MS, warning };
      return false;
    }
  }

  async #prepareTrial(build: AgentBuild, findPublicHub: () => Promise<string>, signal: AbortSignal): Promise<void> {
    const { node } = build;
    const ca = (await this.#parts.folder.identity())?.ca;
    // Each Node that has failed would otherwise keep its 100 MB.
    await removeOtherNodes(node);

    const timeoutMs = node ? DOWNLOAD_WITH_NODE_TIMEOUT_MS : DOWNLOAD_TIMEOUT_MS;
    await withDeadline(signal, timeoutMs, async (deadline) =>
      fetchBuild({ publicHub: await findPublicHub(), ca }, build, deadline),
    );
    if (node) {
      await checkNode(node, signal);
      await tryNodeOnce(node);
    }
    await this.#store({ current: this.#builds.current, trial: build });
  }

  async #store(builds: Builds): Promise<void> {
    await replaceFile(BUILDS_PATH, JSON.stringify(builds));
    this.#builds = builds;
  }
}
