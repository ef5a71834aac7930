import { X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { deepEqual } from "fast-equals";
import { ConditionStatus, KubernetesStatus, type NodeVersions } from "../../../../../libs/api/index.js";
import { findProgram } from "../../../../../libs/base/programs.js";
import { Limiter, sleep, Wakeup } from "../../../../../libs/base/waiting.js";
import type { StateFolder } from "../../state-folder.js";
import type { HostSystem } from "../../system/host-system.js";
import { type NodePlaces, readKubeconfig } from "../clients/places.js";
import { isKubeadmRunning, kubeadmLogPath } from "../kubeadm/kubeadm.js";
import { planFiles } from "../kubeadm/node-files.js";
import { hasJoined, readApplied } from "../kubeadm/node-notes.js";
import { isControlPlane } from "../kubeadm/static-pods.js";
import { caHashOf, readCertificates } from "../steps/certificates.js";
import { readView } from "./cluster-view.js";
import { readEtcdReport } from "./etcd-report.js";
import { followPhase } from "./kubeadm-phase.js";
import { NodeWatch } from "./node-watch.js";

const PAUSE_MS = { least: 200, unsettled: 1_000, controlPlane: 5_000, other: 15_000 };
/** Certificates and files change seldom, and mostly through an operation, after which they are read at once. */
const OWN_FACTS_LAST_MS = 14_000;

function pauseAfter(status: KubernetesStatus | undefined): number {
  if (!status?.controlPlane) return PAUSE_MS.other;
  const { members = [], nodes = [], unavailableAddons = [] } = status.cluster ?? {};
  const isStarting = nodes.some(({ conditions }) =>
    conditions.some(
      ({ type, status, since }) =>
        type === "Ready" && status === ConditionStatus.TRUE && Date.now() - Number(since) < 60_000,
    ),
  );
  const isSettled =
    members.length > 0 && members.every(({ healthy }) => healthy) && !(isStarting && unavailableAddons.length > 0);
  return isSettled ? PAUSE_MS.controlPlane : PAUSE_MS.unsettled;
}

/** Keeps a host's KubernetesStatus up to date, so that no report has to wait for an API server. */
export class NodeObserver {
  readonly #places: NodePlaces;
  readonly #system: HostSystem;
  readonly #folder: StateFolder;
  readonly #turns = new Limiter(1);
  readonly #nudged = new Wakeup();
  readonly #watch = new NodeWatch(() => {
    this.#isDue = true;
    this.#nudged.wake();
  });
  #follower: Readonly<{ listener: () => void; signal: AbortSignal }> | undefined;
  #firstLook: Promise<void> | undefined;
  #status: KubernetesStatus | undefined;
  #ownFactsAtMs = Number.NEGATIVE_INFINITY;
  #versions: Readonly<{ stamp: string; value: NodeVersions | undefined }> | undefined;
  #isDue = false;
  /** While an operation changes the node, what differs is no drift. */
  #isChanging = false;
  #kubeadmPhase = "";

  constructor(places: NodePlaces, system: HostSystem, folder: StateFolder) {
    this.#places = places;
    this.#system = system;
    this.#folder = folder;
  }

  async status(): Promise<KubernetesStatus | undefined> {
    await this.#firstLook;
    if (this.#kubeadmPhase === "") return this.#status;
    return { ...(this.#status ?? KubernetesStatus.create()), kubeadmPhase: this.#kubeadmPhase };
  }

  /** Runs an operation that changes the node, and reports kubeadm's phase meanwhile. */
  async whileChanging<T>(change: () => Promise<T>): Promise<T> {
    const ended = new AbortController();
    const source = { logPath: kubeadmLogPath(this.#places), isRunning: isKubeadmRunning };
    void followPhase(source, (phase) => this.#notePhase(phase), ended.signal);
    this.#isChanging = true;
    try {
      return await change();
    } finally {
      this.#isChanging = false;
      ended.abort();
      this.#notePhase("");
    }
  }

  #notePhase(phase: string): void {
    if (phase === this.#kubeadmPhase) return;
    this.#kubeadmPhase = phase;
    this.#follower?.listener();
  }

  async follow(listener: () => void, signal: AbortSignal): Promise<void> {
    this.#follower = { listener, signal };
    this.#firstLook = this.lookAfresh();
    for (await this.#firstLook; !signal.aborted; await this.#look()) {
      await sleep(PAUSE_MS.least, signal);
      if (!this.#isDue) await this.#nudged.wait(pauseAfter(this.#status), signal);
    }
  }

  async lookAfresh(): Promise<void> {
    await this.#look(true);
    // What it has found may call for a shorter pause.
    this.#nudged.wake();
  }

  #look(afresh = false): Promise<void> {
    return this.#turns.run(async () => {
      const { listener, signal } = this.#follower ?? {};
      if (signal === undefined || signal.aborted) return;
      this.#isDue = false;
      // A file that is being written is read the next time.
      const status = await this.#read(afresh, signal).catch(() => this.#status);
      if (signal.aborted || deepEqual(status, this.#status)) return;
      this.#status = status;
      listener?.();
    });
  }

  async #read(afresh: boolean, signal: AbortSignal): Promise<KubernetesStatus | undefined> {
    const places = this.#places;
    const last = this.#status;
    if (!hasJoined(places)) return undefined;
    const isFresh = !afresh && performance.now() - this.#ownFactsAtMs < OWN_FACTS_LAST_MS;
    const own =
      last && (isFresh || this.#isChanging)
        ? last
        : await this.#readOwnFacts().catch(() => last ?? KubernetesStatus.fromPartial({ joined: true }));
    const view = own.controlPlane ? await readView(places, this.#watch, signal).catch(() => undefined) : undefined;
    const isSame = deepEqual(view, last?.cluster && { ...last.cluster, since: undefined });
    const etcd = own.controlPlane ? await readEtcdReport(places, signal) : undefined;
    return { ...own, etcd, cluster: isSame ? last?.cluster : view && { ...view, since: new Date() } };
  }

  async #readOwnFacts(): Promise<KubernetesStatus> {
    const places = this.#places;
    const { subject } = new X509Certificate((await readKubeconfig(places, "kubelet.conf")).credentials.certificate);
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
    const { steps } = await planFiles(this.#system, applied.operation.bootstrap);
    const proxy = (await this.#folder.assignment())?.proxyEnvironment ?? {};
    const hasOldProxy = isControlPlane(this.#places) && !deepEqual(proxy, applied.proxyEnvironment);
    return [...steps.map(({ target }) => `${target} has changed`), ...(hasOldProxy ? ["the proxy has changed"] : [])];
  }
}
