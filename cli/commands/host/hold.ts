import { X509Certificate } from "node:crypto";
import { CONNECTED, conditionOf } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host } from "../../../libs/api/index.js";
import { DEFAULT_PROJECT, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../../libs/api/labels.js";
import { toDuration } from "../../../libs/api/units.js";
import { pollUntil, sleep } from "../../../libs/base/waiting.js";
import { parseIdentity } from "../../../libs/pki/identity.js";
import { ownFolder } from "../../../services/node-agent/agent/own-host.js";
import { withApi } from "../../client/connect.js";
import { type Api, getOne } from "../../client/resources.js";
import { TimeoutError } from "../../failure.js";
import { tell, warn } from "../../output/terminal.js";
import * as local from "./local-hold.js";

const CONFIRM_WITHIN_MS = 15_000;

async function isThisMachine(name: string, project: string): Promise<boolean> {
  const stored = await ownFolder.identity().catch(() => undefined);
  const own = stored && parseIdentity(new X509Certificate(stored.certificate).subjectAltName ?? "");
  return own?.type === "agent" && own.name === name && [DEFAULT_PROJECT, own.project].includes(project);
}

const isSilent = (host: Whole<Host>): boolean => conditionOf(host, CONNECTED)?.status !== ConditionStatus.TRUE;

async function untilDrained(
  api: Api,
  { metadata: { project, name, labels } }: Whole<Host>,
  timeoutMs: number,
): Promise<void> {
  const cluster = labels[CLUSTER_LABEL] ?? "";
  const untilMs = performance.now() + timeoutMs;
  for (let told = ""; ; await sleep(500)) {
    const claim = entryOf((await getOne(api, kinds.disruptionBudget, project, cluster)).spec.claims, name);
    if (claim?.drained) return;
    const { waits } = (await getOne(api, kinds.cluster, project, cluster)).status;
    const { message = told } = waits.find(({ subject, reason }) => subject?.name === name || reason === "Paused") ?? {};
    if (message !== told) tell(message);
    told = message;
    if (performance.now() > untilMs)
      throw new TimeoutError(
        `${name} is held, but not yet drained; oakum carries on, see \`oakum why machine ${name}\``,
      );
  }
}

export async function hold(name: string | undefined, options: local.HoldOptions): Promise<void> {
  const { project, reason, drain = false } = options;
  if (name === undefined || (!drain && (await isThisMachine(name, project)))) return local.hold(name, options);
  local.checkHold(options);
  await withApi("host hold", async (api) => {
    const { spec } = await api.holdHost({
      project,
      name,
      reason,
      drain,
      duration: options.for ? toDuration(options.for) : undefined,
    });
    let host = await getOne(api, kinds.host, project, name);
    await pollUntil(async () => {
      host = await getOne(api, kinds.host, project, name);
      return host.status.hold !== undefined || isSilent(host);
    }, CONFIRM_WITHIN_MS);
    // Someone is about to edit the host on the strength of this answer.
    if (host.status.hold === undefined) {
      throw new TimeoutError(
        `the hold is stored, but the agent on ${name} has not heard of it and goes on repairing; run this command there too`,
      );
    }
    if (drain) await untilDrained(api, host, options.timeout);
    local.showHold(name, spec?.hold ?? host.status.hold, options);
  });
}

export async function unhold(name: string | undefined, options: local.UnholdOptions): Promise<void> {
  const { project } = options;
  if (name === undefined || (await isThisMachine(name, project))) return local.unhold(name, options);
  await withApi("host unhold", async (api) => {
    const host = await getOne(api, kinds.host, project, name);
    if (!host.spec.hold && !host.status.hold) return tell(`Host ${name} is not held.`);
    if (isSilent(host)) warn([`the agent on ${name} is silent, so this is what it last reported`]);
    await local.confirmUnhold(name, host.status.pending, options, () => api.unholdHost({ project, name }));
  });
}
