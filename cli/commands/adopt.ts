import { type DraftAdoptionResponse, TopologyServiceService } from "../../libs/api/index.js";
import { sleep } from "../../libs/base/waiting.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { parseLabels } from "../client/labels.js";
import { loadManifest, manifestFrom, submit } from "../client/manifests.js";
import { waitForApplied } from "../client/wait.js";
import { tell, warn } from "../output/terminal.js";

type Options = ProjectOptions &
  Readonly<{
    file?: string[];
    provider?: string;
    selector?: string;
    discardEdits?: boolean;
    dryRun?: boolean;
    timeout: number;
  }>;

/** For hosts that have only just enrolled to say what they are. */
const REPORTS_COME_WITHIN_MS = 60_000;

async function patiently(
  draft: () => Promise<DraftAdoptionResponse>,
  withinMs: number,
): Promise<DraftAdoptionResponse> {
  for (const untilMs = performance.now() + withinMs; ; await sleep(1_000)) {
    try {
      return await draft();
    } catch (error) {
      if (!(error instanceof ApiError && error.reason === "NODES_NOT_SEEN") || performance.now() > untilMs) throw error;
    }
  }
}

export async function adopt(name: string, options: Options): Promise<void> {
  const { project, file, provider = "", dryRun, timeout: timeoutMs } = options;
  const request = {
    project,
    name,
    provider,
    discardEdits: options.discardEdits ?? false,
    selector: { matchLabels: parseLabels(options.selector?.split(",") ?? []) },
  };
  const given = file && (await loadManifest({ file }, true));
  await withApi("adopt", async (api, connection) => {
    if (given) await waitForApplied(api, (await submit(given, api.apply)).results, { timeoutMs });
    const { manifest, warnings } = await patiently(
      () => connection.stub(TopologyServiceService).draftAdoption(request),
      given ? Math.min(timeoutMs, REPORTS_COME_WITHIN_MS) : 0,
    );
    process.stdout.write(manifest);
    warn(warnings);
    if (dryRun) return;
    const { results } = await submit(
      await manifestFrom([{ file: "the manifest", bytes: Buffer.from(manifest) }], true),
      api.apply,
    );
    await waitForApplied(api, results, { timeoutMs });
    tell(`${name} is adopted. Keep the manifest; oakum leaves alone what it lists under unmanaged.`);
  });
}
