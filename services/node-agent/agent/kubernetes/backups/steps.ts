// The steps that take a snapshot of etcd, and that restore one phase by phase.
import { join } from "node:path";
import { RestorePhase, SnapshotTask } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { replaceFile } from "../../../../../libs/base/files.js";
import { findProgram, tryRun } from "../../../../../libs/base/programs.js";
import { Limiter, sleep, stopper } from "../../../../../libs/base/waiting.js";
import { nodePath } from "../clients/api-server.js";
import { apiServerAt, etcdCredentials } from "../clients/places.js";
import { arePodsStopped, containerOf, startPods, stopPods } from "../kubeadm/control-plane-pods.js";
import { restartKubelet } from "../kubeadm/kubelet.js";
import { flagOf } from "../kubeadm/pod-manifest.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import type { NodeStep, StepContext } from "../step.js";
import { readSnapshot } from "./etcd-snapshot.js";
import { MemberData } from "./member-data.js";
import { removeOneShot, runOneShot } from "./one-shot-pod.js";
import { readKeyFiles } from "./read-key-files.js";
import { type RestoreTool, restoreWith } from "./restore-tool.js";
import { fetchSnapshot, sendSnapshot } from "./transfer.js";

/** What a phase works with on a host that is an etcd member. `image` is that of the host's etcd. */
type RestoreContext = StepContext & Readonly<{ task: SnapshotTask; data: MemberData; image: string }>;

const API_READY_TIMEOUT_MS = 240_000;
const POLL_MS = 500;

/** Streams a snapshot of this host's etcd member to the hub, together with the cluster's keys. */
export const snapshot: NodeStep = async ({ places, operation, withHub, signal }) => {
  const pieces = readSnapshot(places.etcdUrl, await etcdCredentials(places), signal);
  await sendSnapshot(withHub, operation.snapshot?.backup?.name ?? "", pieces, signal, await readKeyFiles(places));
};

function prepare({ places, operation, withHub, task, data, image, signal }: RestoreContext): Promise<void> {
  return data.prepare(async (folder) => {
    const path = join(folder, "snapshot.db");
    await replaceFile(path, "", 0o600, (file) =>
      fetchSnapshot(withHub, task.backup?.name ?? "", (piece) => file.writeFile(piece), signal),
    );
    const inImage = (program: string): RestoreTool => {
      return (args) => runOneShot(places, { image, command: [program, ...args], folder }, signal);
    };
    const onHost: RestoreTool = async (args) => {
      const { code, stderr } = await tryRun(["etcdutl", ...args], { signal });
      return { ok: code === 0, output: stderr };
    };
    const tools = [inImage("etcdutl"), inImage("etcdctl")];
    if (findProgram("etcdutl")) tools.push(onHost);
    return restoreWith(tools, path, folder, operation.node, task);
  });
}

async function stop({ places, data, signal }: RestoreContext): Promise<void> {
  if (!data.isPrepared) throw new Error(`${data.side} has lost the restored data`);
  await stopPods(places, signal);
}

async function swap(context: RestoreContext): Promise<void> {
  await stop(context);
  await context.data.swap();
}

async function start(context: RestoreContext): Promise<void> {
  const { places, data, signal } = context;
  if (!data.isSwapped) throw new Error(`${data.side} does not show that the data was swapped`);
  await startPods(places);
  // A kubelet can miss a static pod that comes back unchanged while it is still clearing away the old one.
  await restartKubelet(context);

  const api = await apiServerAt(places);
  const deadlineMs = performance.now() + API_READY_TIMEOUT_MS;
  while (true) {
    try {
      await api.require("/readyz", { signal });
      return;
    } catch (error) {
      signal.throwIfAborted();
      if (performance.now() > deadlineMs)
        throw new Error(`the API server is not ready on the restored data: ${messageOf(error).slice(0, 500)}`);
    }
    await sleep(POLL_MS, signal);
  }
}

/** A rollback does not wait for the API server, because the cluster may have been broken before the restore. */
async function rollBack(context: RestoreContext): Promise<void> {
  const { places, data, signal } = context;
  await removeOneShot(places);
  if (data.hasMovedOld) await stopPods(places, signal);
  await data.swapBack();
  if (arePodsStopped(places)) {
    await startPods(places);
    await restartKubelet(context);
  }
  await data.clearAway();
}

/** A kubelet that registers again does not bring back what kubeadm had put on its Node. */
async function markControlPlane(context: RestoreContext): Promise<void> {
  const { places, operation, signal } = context;
  const labels = {
    "node-role.kubernetes.io/control-plane": "",
    "node.kubernetes.io/exclude-from-external-load-balancers": "",
  };
  const api = await apiServerAt(places);
  await api.patch(nodePath(operation.node), { metadata: { labels } }, signal);
  await ensureSocketAnnotation(context);
}

type RunPhase = (context: RestoreContext) => Promise<void>;

const PHASES: Readonly<Record<RestorePhase, RunPhase | undefined>> = {
  [RestorePhase.UNSPECIFIED]: undefined,
  [RestorePhase.PREPARE]: prepare,
  [RestorePhase.STOP]: stop,
  [RestorePhase.SWAP]: swap,
  [RestorePhase.START]: start,
  [RestorePhase.RESTART_KUBELETS]: ({ data }) => data.clearAway(),
  [RestorePhase.CATCH_UP]: markControlPlane,
  [RestorePhase.ROLL_BACK]: rollBack,
};

async function runOnMember(context: StepContext, task: SnapshotTask, phase: RunPhase): Promise<void> {
  const etcd = await containerOf(context.places, "etcd");
  const dataDir = etcd && flagOf(etcd, "data-dir");
  if (dataDir && flagOf(etcd, "wal-dir") === undefined) {
    await phase({ ...context, task, image: etcd.image, data: new MemberData(dataDir, task.restoreId) });
  } else if (task.phase !== RestorePhase.ROLL_BACK) {
    throw new Error("only an etcd that kubeadm runs on this host, with all of its data in one folder, is restored");
  }
}

async function runPhase(context: StepContext): Promise<void> {
  const task = context.operation.snapshot ?? SnapshotTask.create();
  const phase = PHASES[task.phase];
  if (phase === undefined) throw new Error("this agent is too old for the operation; upgrade it");
  if (Object.hasOwn(task.members, context.operation.node)) await runOnMember(context, task, phase);
  if (task.phase === RestorePhase.RESTART_KUBELETS) await restartKubelet(context);
}

const oneAtATime = new Limiter(1);
let latestPhase: AbortController | undefined;

/**
 * Runs one phase of a restore. It first aborts any phase that still runs, as an abandoned restore leaves one behind.
 */
export const restore: NodeStep = (context) => {
  const phase = stopper();
  latestPhase?.abort(new Error("a later step of the restore has taken over"));
  latestPhase = phase;
  context.signal.addEventListener("abort", () => phase.abort(context.signal.reason), { once: true });
  return oneAtATime.run(async () => {
    phase.signal.throwIfAborted();
    await runPhase({ ...context, signal: phase.signal });
  });
};
