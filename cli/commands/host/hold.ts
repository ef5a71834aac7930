// Holds a host, and lifts a hold, through the server. If the host is this machine, `local-hold.ts` does that instead.

import { X509Certificate } from "node:crypto";
import { CONNECTED, conditionOf } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host } from "../../../libs/api/index.js";
import { DEFAULT_PROJECT, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../../libs/api/labels.js";
import { toDuration } from "../../../libs/api/units.js";
import { pollUntil, sleep } from "../../../libs/base/waiting.js";
import { parseIdentity } from "../../../libs/pki/identity.js";
import { ownFolder } from "../../../services/node-agent/agent/own-host.js";
import { withServer } from "../../client/connect.js";
import { getOne } from "../../client/resources.js";
import { TimeoutError } from "../../failure.js";
import { printNote, warn } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { HoldOptions, UnholdOptions } from "./command.js";
import { previewAndLiftHold, printHold, validateHold } from "./hold-steps.js";
import { holdThisHost, unholdThisHost } from "./local-hold.js";

/** How long the agent is given to report that it has the hold. */
const AGENT_CONFIRMATION_TIMEOUT_MS = 15_000;
const DRAIN_POLL_MS = 500;

async function isThisMachine(name: string, project: string): Promise<boolean> {
  const stored = await ownFolder.identity().catch(() => undefined);
  if (!stored) return false;

  const identity = parseIdentity(new X509Certificate(stored.certificate).subjectAltName ?? "");
  if (identity?.type !== "agent" || identity.name !== name) return false;
  // `--project` has a default, so the default project may only mean that the user has not named one.
  return project === DEFAULT_PROJECT || project === identity.project;
}

function isDisconnected(host: Whole<Host>): boolean {
  return conditionOf(host, CONNECTED)?.status !== ConditionStatus.TRUE;
}

/** Reads a host once its agent has reported a hold or is disconnected, or when the time for that is up. */
async function readHostWhenHeld(system: SystemApi, project: string, name: string): Promise<Whole<Host>> {
  let host = await getOne(system, kinds.host, project, name);
  await pollUntil(async () => {
    host = await getOne(system, kinds.host, project, name);
    return host.status.hold !== undefined || isDisconnected(host);
  }, AGENT_CONFIRMATION_TIMEOUT_MS);
  return host;
}

/** Waits until the cluster's budget shows the host as drained, and meanwhile prints what the drain is waiting for. */
async function waitUntilDrained(system: SystemApi, { metadata }: Whole<Host>, timeoutMs: number): Promise<void> {
  const { project, name } = metadata;
  const clusterName = metadata.labels[CLUSTER_LABEL] ?? "";
  const deadlineMs = performance.now() + timeoutMs;
  let lastMessage = "";

  for (;;) {
    const budget = await getOne(system, kinds.disruptionBudget, project, clusterName);
    if (entryOf(budget.spec.claims, name)?.drained) return;

    const cluster = await getOne(system, kinds.cluster, project, clusterName);
    const wait = cluster.status.waits.find(({ subject, reason }) => subject?.name === name || reason === "Paused");
    if (wait && wait.message !== lastMessage) {
      printNote(wait.message);
      lastMessage = wait.message;
    }

    if (performance.now() > deadlineMs) {
      throw new TimeoutError(
        `${name} is held, but not yet drained; oakum carries on, see \`oakum why machine ${name}\``,
      );
    }
    await sleep(DRAIN_POLL_MS);
  }
}

export async function holdHost(name: string | undefined, options: HoldOptions): Promise<void> {
  const { project, reason, drain = false } = options;
  if (name === undefined || (!drain && (await isThisMachine(name, project)))) return holdThisHost(name, options);

  validateHold(options);
  const duration = options.for ? toDuration(options.for) : undefined;
  await withServer("host hold", async ({ system }) => {
    const { spec } = await system.holdHost({ project, name, reason, drain, duration });

    // The user is about to edit the host by hand, so success must mean that its agent has stopped repairing it.
    const host = await readHostWhenHeld(system, project, name);
    if (host.status.hold === undefined) {
      throw new TimeoutError(
        `the hold is stored, but the agent on ${name} has not heard of it and goes on repairing; run this command there too`,
      );
    }

    if (drain) await waitUntilDrained(system, host, options.timeout);
    printHold(name, spec?.hold ?? host.status.hold, options);
  });
}

export async function unholdHost(name: string | undefined, options: UnholdOptions): Promise<void> {
  const { project } = options;
  if (name === undefined || (await isThisMachine(name, project))) return unholdThisHost(name, options);

  await withServer("host unhold", async ({ system }) => {
    const host = await getOne(system, kinds.host, project, name);
    if (!host.spec.hold && !host.status.hold) {
      printNote(`Host ${name} is not held.`);
      return;
    }

    if (isDisconnected(host)) warn([`the agent on ${name} is silent, so this is what it last reported`]);
    await previewAndLiftHold(name, host.status.pending, options, () => system.unholdHost({ project, name }));
  });
}
