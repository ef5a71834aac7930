import { AGENT_PATHS, type AgentSettings, MMAP_THRESHOLD_VARIABLE } from "../../../libs/agent-package/layout.js";
import { readJson, readText, replaceFile } from "../../../libs/base/files.js";
import { release } from "../../../libs/base/package-files.js";
import { stopper } from "../../../libs/base/waiting.js";
import { firstCertificate } from "../../../libs/pki/identity.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { runAgent } from "./agent.js";
import { KUBEADM_PLACES } from "./kubernetes/clients/places.js";
import { realNode } from "./kubernetes/real-node.js";
import { ownFolder as folder, withOwnHost } from "./own-host.js";
import { SelfUpgrade } from "./self-upgrade.js";

/** Has the package manager trust the hub's new CAs, unless its mirror belongs to another installation. */
async function updateMirrorCa(ca: string): Promise<void> {
  const trusted = await readText(AGENT_PATHS.mirrorCa);
  const isOwnMirror = trusted?.includes(firstCertificate(ca));
  if (isOwnMirror && trusted !== ca) await replaceFile(AGENT_PATHS.mirrorCa, ca, 0o644);
}

/** Runs the agent as a service of systemd. It ends on SIGTERM, or so that systemd starts it again as another build. */
export async function runDaemon(): Promise<void> {
  // glibc has read this by now, and it is not meant for the programs that the agent runs.
  delete process.env[MMAP_THRESHOLD_VARIABLE];

  const settings = await readJson<AgentSettings>(AGENT_PATHS.settings);
  if (settings === undefined) {
    throw new Error("this host is not enrolled; `oakum token create` prints the command for that");
  }

  const { hub, publicHub, joinToken = "" } = settings;
  const stopping = stopper();
  const log = createLogger();
  const stop = (): void => stopping.abort();
  // SIGHUP ends a process by default, so it is ignored until the agent has started and can handle it.
  process.on("SIGTERM", stop).on("SIGHUP", () => undefined);

  function onStarted(checkNow: () => Promise<void>): void {
    process.on("SIGHUP", async () => {
      const startedAtMs = performance.now();
      await checkNow();
      log.info({ ms: Number((performance.now() - startedAtMs).toFixed(2)) }, "checked the whole host");
    });
  }

  await withOwnHost(async (system) => {
    const upgrade = await SelfUpgrade.open({ release: release(), folder, restart: stop });
    const findHub = async () => ({ address: hub, publicAddress: publicHub });
    const kubernetes = realNode(KUBEADM_PLACES, system, folder);
    await runAgent(
      { folder, system, kubernetes, joinToken, findHub, log, upgrade, onStarted, onTrust: updateMirrorCa },
      stopping.signal,
    );
  });
}
