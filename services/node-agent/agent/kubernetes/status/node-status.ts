import { X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { deepEqual } from "fast-equals";
import {
  ConditionStatus,
  KubernetesStatus,
  type NodeStatus,
  type NodeVersions,
} from "../../../../../libs/api/index.js";
import { findProgram } from "../../../../../libs/base/programs.js";
import { Limiter, sleep, Wakeup } from "../../../../../libs/base/waiting.js";
import type { StateFolder } from "../../state-folder.js";
import type { HostSystem } from "../../system/host-system.js";
import { type NodePlaces, readKubeconfig } from "../clients/places.js";
import { isKubeadmRunning, kubeadmLogPath } from "../kubeadm/kubeadm.js";
import { planClassFiles } from "../kubeadm/node-files.js";
import { hasJoined, readApplied } from "../kubeadm/node-notes.js";
import { isControlPlane } from "../kubeadm/static-pods.js";
import { caHashOf, readCertificates } from "../steps/certificates.js";
import { readView } from "./cluster-view.js";
import { readEtcdReport } from "./etcd-report.js";
import { followPhase } from "./kubeadm-phase.js";
import { NodeWatch } from "./node-watch.js";

/** The pauses between two readings of the status. */
const PAUSE_MS = { min: 200, unsettled: 1_000, controlPlane: 5_000, other: 15_000 };
/** Certificates and files seldom change, and mostly through an operation, after which they are read at once. */
const OWN_FACTS_MAX_AGE_MS = 14_000;
/** For this long after a Node has turned Ready, its add-ons are expected to become available at any moment. */
const NEW_NODE_MS = 60_000;

function hasJustTurnedReady({ conditions }: NodeStatus): boolean {
  return conditions.some(
    ({ type, status, since }) =>
      type === "Ready" && status === ConditionStatus.TRUE && Date.now() - Number(since) < NEW_NODE_MS,
  );
}

function pauseAfter(status: KubernetesStatus | undefined): number {
  if (!status?.controlPlane) return PAUSE_MS.other;
  const { members = [], nodes = [], unavailableAddons = [] } = status.cluster ?? {};
  const isEtcdHealthy = members.length > 0 && members.every(({ healthy }) => healthy);
  const areAddonsStarting = unavailableAddons.length > 0 && nodes.some(hasJustTurnedReady);
  return isEtcdHealthy && !areAddonsStarting ? PAUSE_MS.controlPlane : PAUSE_MS.unsettled;
}

/** Keeps a host's KubernetesStatus up to date, so that no report has to wait for an API server. */
export class NodeObserver {
  readonly #places: NodePlaces;
  readonly #system: HostSystem;
  readonly #folder: StateFolder;
  readonly #oneAtATime = new Limiter(1);
  readonly #wakeup = new Wakeup();
  readonly #watch = new NodeWatch(() => {
    this.#isDue = true;
    this.#wakeup.wake();
  });
  #follower: Readonly<{ listener: () => void; signal: AbortSignal }> | undefined;
  #firstRefresh: Promise<void> | undefined;
  #status: KubernetesStatus | undefined;
  #ownFactsAtMs = Number.NEGATIVE_INFINITY;
  #versions: Readonly<{ stamp: string; value: NodeVersions | undefined }> | undefined;
  /** This is true if a Node has changed since the last reading began. */
  #isDue = false;
  /** This is true while an operation changes the node. Files that differ meanwhile are not drift. */
  #isChanging = false;
  #kubeadmPhase = "";

  constructor(places: NodePlaces, system: HostSystem, folder: StateFolder) {
    this.#places = places;
    this.#system = system;
    this.#folder = folder;
  }

  async status(): Promise<KubernetesStatus | undefined> {
    await this.#firstRefresh;
    if (this.#kubeadmPhase === "") return this.#status;
    return { ...(this.#status ?? KubernetesStatus.create()), kubeadmPhase: this.#kubeadmPhase };
  }

  /** Runs an operation that changes the node, and reports kubeadm's phase meanwhile. */
  async whileChanging<T>(change: () => Promise<T>): Promise<T> {
    const ended = new AbortController();
    const source = { logPath: kubeadmLogPath(this.#places), isRunning: isKubeadmRunning };
    void followPhase(source, (phase) => this.#setPhase(phase), ended.signal);
    this.#isChanging = true;
    try {
      return await change();
    } finally {
      this.#isChanging = false;
      ended.abort();
      this.#setPhase("");
    }
  }

  #setPhase(phase: string): void {
    if (phase === this.#kubeadmPhase) return;
    this.#kubeadmPhase = phase;
    this.#follower?.listener();
  }

  /** Reads the status again and again until the signal aborts, and calls the listener whenever it has changed. */
  async follow(listener: () => void, signal: AbortSignal): Promise<void> {
    this.#follower = { listener, signal };
    this.#firstRefresh = this.refreshAll();
    await this.#firstRefresh;
    while (!signal.aborted) {
      await sleep(PAUSE_MS.min, signal);
      if (!this.#isDue) await this.#wakeup.wait(pauseAfter(this.#status), signal);
      await this.#refresh();
    }
  }

  /** Reads the whole status now, including the facts that are otherwise cached. */
  async refreshAll(): Promise<void> {
    await this.#refresh(true);
    // The new status may call for a shorter pause than the one that is under way.
    this.#wakeup.wake();
  }

  #refresh(skipCache = false): Promise<void> {
    return this.#oneAtATime.run(async () => {
      const { listener, signal } = this.#follower ?? {};
      if (signal === undefined || signal.aborted) return;
      this.#isDue = false;
      // A read can fail on a file that is being written. The next one will succeed.
      const status = await this.#read(skipCache, signal).catch(() => this.#status);
      if (signal.aborted || deepEqual(status, this.#status)) return;
      this.#status = status;
      listener?.();
    });
  }

  async #read(skipCache: boolean, signal: AbortSignal): Promise<KubernetesStatus | undefined> {
    const places = this.#places;
    const last = this.#status;
    if (!hasJoined(places)) return undefined;
    const isCacheValid = !skipCache && performance.now() - this.#ownFactsAtMs < OWN_FACTS_MAX_AGE_MS;
    const own =
      last && (isCacheValid || this.#isChanging)
        ? last
        : await this.#readOwnFacts().catch(() => last ?? KubernetesStatus.fromPartial({ joined: true }));
    if (!own.controlPlane) return { ...own, etcd: undefined, cluster: undefined };

    const view = await readView(places, this.#watch, signal).catch(() => undefined);
    const etcd = await readEtcdReport(places, signal);
    // `since` is the time of the view's last change, so a view that is the same keeps it.
    const isViewUnchanged = deepEqual(view, last?.cluster && { ...last.cluster, since: undefined });
    if (isViewUnchanged) return { ...own, etcd, cluster: last?.cluster };
    return { ...own, etcd, cluster: view && { ...view, since: new Date() } };
  }

  /** Reads what the node's own files say, which needs no API server. */
  async #readOwnFacts(): Promise<KubernetesStatus> {
    const places = this.#places;
    const { credentials } = await readKubeconfig(places, "kubelet.conf");
    const { subject } = new X509Certificate(credentials.certificate);
    const facts = {
      joined: true,
      node: /^CN=system:node:(.*)$/m.exec(subject)?.[1] ?? "",
      controlPlane: isControlPlane(places),
      caHash: await caHashOf(places),
      certificates: await readCertificates(places),
      drift: await this.#readDrift(),
      versions: await this.#readVersions(),
    };
    this.#ownFactsAtMs = performance.now();
    return KubernetesStatus.fromPartial(facts);
  }

  /** The package manager is asked only when one of the programs has changed. */
  async #readVersions(): Promise<NodeVersions | undefined> {
    const stamp = ["kubeadm", "kubelet"].map((name) => statSync(findProgram(name) ?? "/").ctimeMs).join();
    if (this.#versions?.stamp !== stamp) {
      const installed = await this.#system.packages.installed().catch(() => undefined);
      const versionOf = (name: string): string | undefined =>
        /\d+\.\d+\.\d+/.exec(installed?.get(name)?.version ?? "")?.[0];
      const kubeadm = versionOf("kubeadm");
      const kubelet = versionOf("kubelet");
      this.#versions = { stamp, value: kubeadm && kubelet ? { kubeadm, kubelet } : undefined };
    }
    return this.#versions.value;
  }

  async #readDrift(): Promise<string[]> {
    const applied = await readApplied(this.#places);
    if (applied === undefined) return [];
    const { steps } = await planClassFiles(this.#system, applied.operation.bootstrap);
    const proxy = (await this.#folder.assignment())?.proxyEnvironment ?? {};
    const hasOldProxy = isControlPlane(this.#places) && !deepEqual(proxy, applied.proxyEnvironment);
    const drift = steps.map(({ target }) => `${target} has changed`);
    if (hasOldProxy) drift.push("the proxy has changed");
    return drift;
  }
}
