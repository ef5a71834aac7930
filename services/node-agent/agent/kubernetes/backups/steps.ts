import { join } from "node:path";
import { RestorePhase, SnapshotTask } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { replaceFile } from "../../../../../libs/base/files.js";
import { findProgram, tryRun } from "../../../../../libs/base/programs.js";
import { Limiter, sleep, stopper } from "../../../../../libs/base/waiting.js";
import { nodePath } from "../clients/api-server.js";
import { apiServerAt, etcdCredentials } from "../clients/places.js";
import { arePodsStopped, containerOf, flagOf, startPods, stopPods } from "../kubeadm/control-plane-pods.js";
import { restartKubelet } from "../kubeadm/kubelet.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import type { Step, StepContext } from "../step.js";
import { readSnapshot } from "./etcd-snapshot.js";
import { MemberData } from "./member-data.js";
import { removeOneShot, runOneShot } from "./one-shot-pod.js";
import { readKeyFiles } from "./read-key-files.js";
import { restoreWith, type Tool } from "./restore-tool.js";
import { fetchSnapshot, sendSnapshot } from "./transfer.js";

type Work = StepContext & Readonly<{ task: SnapshotTask; data: MemberData; image: string }>;

const ANSWER_WITHIN_MS = 240_000;

export const snapshot: Step = async ({ places, operation, withHub, signal }) => {
  const pieces = readSnapshot(places.etcdUrl, await etcdCredentials(places), signal);
  await sendSnapshot(withHub, operation.snapshot?.backup?.name ?? "", pieces, signal, await readKeyFiles(places));
};

function prepare({ places, operation, withHub, task, data, image, signal }: Work): Promise<void> {
  return data.prepare(async (folder) => {
    const path = join(folder, "snapshot.db");
    await replaceFile(path, "", 0o600, (file) =>
      fetchSnapshot(withHub, task.backup?.name ?? "", (piece) => file.writeFile(piece), signal),
    );
    const inImage = (program: string): Tool => {
      return (args) => runOneShot(places, { image, command: [program, ...args], folder }, signal);
    };
    const onHost: Tool = async (args) => {
      const { code, stderr } = await tryRun(["etcdutl", ...args], { signal });
      return { ok: code === 0, output: stderr };
    };
    const tools = [inImage("etcdutl"), inImage("etcdctl"), ...(findProgram("etcdutl") ? [onHost] : [])];
    return restoreWith(tools, path, folder, operation.node, task);
  });
}

async function stop({ places, data, signal }: Work): Promise<void> {
  if (!data.isPrepared) throw new Error(`${data.side} has lost the restored data`);
  await stopPods(places, signal);
}

async function swap(work: Work): Promise<void> {
  await stop(work);
  await work.data.swap();
}

async function start(work: Work): Promise<void> {
  const { places, data, signal } = work;
  if (!data.isSwapped) throw new Error(`${data.side} does not show that the data was swapped`);
  await startPods(places);
  // A kubelet can miss a static pod that comes back unchanged while it is still clearing away the old one.
  await restartKubelet(work);
  const api = await apiServerAt(places);
  for (const untilMs = performance.now() + ANSWER_WITHIN_MS; ; await sleep(500, signal)) {
    try {
      return void (await api.require("/readyz", { signal }));
    } catch (error) {
      signal.throwIfAborted();
      if (performance.now() > untilMs)
        throw new Error(`the API server is not ready on the restored data: ${messageOf(error).slice(0, 500)}`);
    }
  }
}

/** It waits for no answer: the cluster may well have been broken before. */
async function rollBack(work: Work): Promise<void> {
  const { places, data, signal } = work;
  await removeOneShot(places);
  if (data.hasMovedOld) await stopPods(places, signal);
  await data.swapBack();
  if (arePodsStopped(places)) {
    await startPods(places);
    await restartKubelet(work);
  }
  await data.clearAway();
}

/** A kubelet that registers again does not bring back what kubeadm had put on its Node. */
async function markControlPlane(work: Work): Promise<void> {
  const { places, operation, signal } = work;
  const labels = {
    "node-role.kubernetes.io/control-plane": "",
    "node.kubernetes.io/exclude-from-external-load-balancers": "",
  };
  await (await apiServerAt(places)).patch(nodePath(operation.node), { metadata: { labels } }, signal);
  await ensureSocketAnnotation(work);
}

const PHASES: Partial<Record<RestorePhase, (work: Work) => Promise<void>>> = {
  [RestorePhase.PREPARE]: prepare,
  [RestorePhase.STOP]: stop,
  [RestorePhase.SWAP]: swap,
  [RestorePhase.START]: start,
  [RestorePhase.RESTART_KUBELETS]: ({ data }) => data.clearAway(),
  [RestorePhase.CATCH_UP]: markControlPlane,
  [RestorePhase.ROLL_BACK]: rollBack,
};

async function takePhase(context: StepContext): Promise<void> {
  const task = context.operation.snapshot ?? SnapshotTask.create();
  const phase = PHASES[task.phase];
  if (phase === undefined) throw new Error("this agent is too old for the operation; upgrade it");
  if (Object.hasOwn(task.members, context.operation.node)) {
    const etcd = await containerOf(context.places, "etcd");
    const dataDir = etcd && flagOf(etcd, "data-dir");
    const isPlain = dataDir && flagOf(etcd, "wal-dir") === undefined;
    if (isPlain) await phase({ ...context, task, image: etcd.image, data: new MemberData(dataDir, task.restoreId) });
    else if (task.phase !== RestorePhase.ROLL_BACK)
      throw new Error("only an etcd that kubeadm runs on this host, with all of its data in one folder, is restored");
  }
  if (task.phase === RestorePhase.RESTART_KUBELETS) await restartKubelet(context);
}

const turns = new Limiter(1);
let overtake = (): void => undefined;

/** A phase cuts short the one that still runs, which a restore that is given up leaves behind. */
export const restore: Step = (context) => {
  const own = stopper();
  overtake();
  overtake = () => own.abort(new Error("a later step of the restore has taken over"));
  const follow = (): void => own.abort(context.signal.reason);
  context.signal.addEventListener("abort", follow, { once: true });
  return turns.run(async () => {
    own.signal.throwIfAborted();
    await takePhase({ ...context, signal: own.signal });
  });
};
