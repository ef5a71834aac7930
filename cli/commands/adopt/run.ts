import { DraftAdoptionRequest, type DraftAdoptionResponse } from "../../../libs/api/index.js";
import { sleep } from "../../../libs/base/waiting.js";
import { applyAndWait } from "../../client/apply.js";
import { withServer } from "../../client/connect.js";
import { parseLabels } from "../../client/labels.js";
import { checkManifest, loadManifest } from "../../client/manifests.js";
import { printNote, warn } from "../../output/terminal.js";
import type { TopologyApi } from "../../sdk/client.js";
import { hasReason } from "../../sdk/error.js";
import type { AdoptOptions } from "./command.js";

/** How long hosts that have only just enrolled are given to report what they run. */
const FIRST_REPORT_TIMEOUT_MS = 60_000;
const RETRY_EVERY_MS = 1_000;

/** Asks the server for the cluster's manifest, and retries while it has not yet heard from the nodes. */
async function draftManifest(
  topology: TopologyApi,
  request: DraftAdoptionRequest,
  retryForMs: number,
): Promise<DraftAdoptionResponse> {
  const deadlineMs = performance.now() + retryForMs;
  for (;;) {
    try {
      return await topology.draftAdoption(request);
    } catch (error) {
      if (!hasReason(error, "NODES_NOT_SEEN") || performance.now() > deadlineMs) throw error;
    }
    await sleep(RETRY_EVERY_MS);
  }
}

export async function run(name: string, options: AdoptOptions): Promise<void> {
  const { project, file, provider, discardEdits, dryRun, timeout: timeoutMs } = options;
  const matchLabels = parseLabels(options.selector?.split(",") ?? []);
  const request = DraftAdoptionRequest.fromPartial({
    project,
    name,
    provider,
    discardEdits,
    selector: { matchLabels },
  });
  const providerManifest = file && (await loadManifest(file, { partial: true }));

  await withServer("adopt", async ({ system, topology }) => {
    if (providerManifest) await applyAndWait(system, providerManifest, { timeoutMs });

    const retryForMs = providerManifest ? Math.min(timeoutMs, FIRST_REPORT_TIMEOUT_MS) : 0;
    const draft = await draftManifest(topology, request, retryForMs);
    process.stdout.write(draft.manifest);
    warn(draft.warnings);
    if (dryRun) return;

    const source = { file: "the manifest", bytes: Buffer.from(draft.manifest) };
    await applyAndWait(system, await checkManifest([source], { partial: true }), { timeoutMs });
    printNote(`${name} is adopted. Keep the manifest; oakum leaves alone what it lists under unmanaged.`);
  });
}
