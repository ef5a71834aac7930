import { AGENT_PATHS, type AgentSettings } from "../../../libs/agent-package/layout.js";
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

/** The mirror is another installation's if its file lacks the CA that this hub serves under. */
async function onTrust(ca: string): Promise<void> {
  const own = await readText(AGENT_PATHS.mirrorCa);
  if (own !== ca && own?.includes(firstCertificate(ca))) await replaceFile(AGENT_PATHS.mirrorCa, ca, 0o644);
}

/** The agent as systemd runs it. It ends when asked to, or to be started again as another build. */
export async function runDaemon(): Promise<void> {
  const settings = await readJson<AgentSettings>(AGENT_PATHS.settings);
  if (settings === undefined)
    throw new Error("this host is not enrolled; `oakum token create` prints the command for that");
  const { hub, publicHub, joinToken = "" } = settings;
  const stopping = stopper();
  const log = createLogger();
  const stop = (): void => stopping.abort();
  // Until there is something to look at, a reload must not end the process as it would by default.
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
      { folder, system, kubernetes, joinToken, findHub, log, upgrade, onStarted, onTrust },
      stopping.signal,
    );
  });
}
