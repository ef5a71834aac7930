// The part of `oakum plan` that concerns hosts. It asks each agent what it would do to reach the planned state.

import { setImmediate } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import type { HostProfile } from "../../../../libs/api/index.js";
import {
  type Answer,
  type Assignment,
  Change,
  type Host,
  type PlanHostsRequest,
  type PlanHostsResponse,
  ProfileMode,
} from "../../../../libs/api/index.js";
import { keyOf, type Whole } from "../../../../libs/api/kinds.js";
import { FACT_LABELS } from "../../../../libs/api/labels.js";
import { Limiter, withDeadline } from "../../../../libs/base/waiting.js";
import { MAX_PLAN_HOST_STEPS, TOO_MANY_HOST_STEPS } from "../../../../libs/model/manifest/limits.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { compileSlots } from "../../../../libs/model/profile/slots.js";
import { ApiError } from "../../../../libs/rpc/errors.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import type { Store } from "../../../../libs/store/store.js";
import { goalOf } from "../../agent/drivers/driver.js";
import { preview } from "../../agent/system/preview.js";
import { simulatedSystem } from "../../agent/system/simulated-system.js";
import { assignmentFor, type Declarations } from "../assignment/desired-state.js";
import { isNewHost } from "../assignment/peers.js";
import { resolveForHost } from "../assignment/resolve-profiles.js";
import type { Sessions } from "../streams/sessions.js";
import { type PlannedProject, readPlannedProject } from "./planned-project.js";

const ANSWER_WITHIN_MS = 15_000;
const AGENTS_ASKED_AT_ONCE = 64;
/** A plan has to fit in one message. */
const MAX_DIFF_CHARACTERS = 8 * 1024 * 1024;

type HubContext = Readonly<{ store: Store; keyring: Keyring; sessions: Sessions | undefined }>;
type HostPreview = Pick<Answer, "changes" | "warnings">;

/** Returns undefined if the agent does not answer. A host that does not exist yet is taken to be blank. */
async function askForPreview(
  host: Whole<Host>,
  wanted: Assignment,
  { sessions }: HubContext,
  signal: AbortSignal,
): Promise<HostPreview | undefined> {
  if (isNewHost(host)) {
    const { changes, warnings } = await preview(await simulatedSystem(host.metadata.name), goalOf(wanted));
    // A new machine's first state waits for no wave.
    return { changes: changes.map((change) => ({ ...change, inWaves: false })), warnings };
  }
  const session = sessions?.get(keyOf(host.metadata));
  return session && withDeadline(signal, ANSWER_WITHIN_MS, (deadline) => session.ask({ preview: wanted }, deadline));
}

function warningsAbout(
  { metadata: { name }, status }: Whole<Host>,
  wanted: Assignment,
  answer: HostPreview | undefined,
): string[] {
  const warnings = (answer?.warnings ?? []).map((warning) => `Host ${name}: ${warning}`);
  if (status.hold) warnings.push(`Host ${name} is held, so its steps wait until the hold ends`);
  else if (wanted.state?.mode === ProfileMode.OBSERVE)
    warnings.push(`Host ${name} is only observed, so its steps are not taken`);
  if (answer === undefined) warnings.push(`Host ${name} does not answer, so its steps are unknown`);
  return warnings;
}

/** The files that oakum adds for a node, an ingress or a proxy are its own business, and some of them hold logins. */
function withDiffsOfDeclaredFiles(steps: readonly Change[], profiles: readonly Whole<HostProfile>[]): Change[] {
  const specs = profiles.flatMap(({ spec }) => [spec, ...compileSlots(spec.software).values()]);
  const isDeclared = ({ action, target }: Change): boolean =>
    action === "edit" || specs.some(({ files }) => Object.hasOwn(files, target));
  return steps.map((step) => (isDeclared(step) ? step : { ...step, diff: undefined }));
}

/** Lists the entries that a new host may or may not get. */
function undecidedSteps(host: Whole<Host>, profiles: readonly Whole<HostProfile>[], planned: Declarations): Change[] {
  if (!isNewHost(host)) return [];
  const resolved = resolveForHost(host, profiles, planned, () => "").profiles;
  return resolved.flatMap(({ owner, undecided }) =>
    undecided.map((id) => {
      const [, area, target] = /^(\S+) (.*)$/s.exec(id) ?? [];
      return Change.fromPartial({
        action: "unknown",
        area,
        target,
        detail: `a condition in ${owner} needs the host's facts`,
      });
    }),
  );
}

async function previewHost(
  host: Whole<Host>,
  project: PlannedProject,
  context: HubContext,
  signal: AbortSignal,
): Promise<HostPreview> {
  const { name } = host.metadata;
  const membership = project.membershipOf(host);
  const wanted = assignmentFor(host, project.planned, membership, context.keyring);
  if ("reason" in wanted) return { changes: [], warnings: [`Host ${name} would get no change: ${wanted.message}`] };
  if (!isNewHost(host)) {
    const current = assignmentFor(project.storedHost(name) ?? host, project.stored, membership, context.keyring);
    if ("stateId" in current && current.stateId === wanted.stateId) return { changes: [], warnings: [] };
  }

  const answer = await askForPreview(host, wanted, context, signal);
  const answered = answer?.changes ?? [Change.fromPartial({ action: "converge", detail: "once its agent is back" })];
  const profiles = project.planned.profiles.filter((profile) => reaches(profile, host));
  const steps = [...withDiffsOfDeclaredFiles(answered, profiles), ...undecidedSteps(host, profiles, project.planned)];
  const subject = { kind: "Host", project: project.name, name, simulated: host.status.facts?.simulated ?? false };
  return { changes: steps.map((step) => ({ ...step, ...subject })), warnings: warningsAbout(host, wanted, answer) };
}

/** A new host has no facts until it has enrolled, so the plan cannot tell whether these profiles will apply to it. */
function factSelectorWarnings({ profiles }: Declarations): string[] {
  const factLabels = Object.values(FACT_LABELS);
  return profiles
    .filter(({ spec }) => factLabels.some((label) => spec.selector?.matchLabels[label]))
    .map(
      ({ metadata }) =>
        `HostProfile ${metadata.name} selects by facts, so it may also reach the new hosts once they have enrolled`,
    );
}

/** Lists the steps on every host whose state would change. */
export async function planHosts(
  request: PlanHostsRequest,
  context: HubContext,
  signal: AbortSignal,
): Promise<PlanHostsResponse> {
  const project = await readPlannedProject(request, context.store);
  let totalSteps = 0;
  let diffCharacters = 0;
  function requireWithinLimit(): void {
    if (totalSteps > MAX_PLAN_HOST_STEPS)
      throw new ApiError(status.RESOURCE_EXHAUSTED, "PLAN_TOO_LARGE", TOO_MANY_HOST_STEPS);
  }

  async function previewWithinLimit(host: Whole<Host>): Promise<HostPreview> {
    // A new host's steps are worked out without any I/O, so this lets the server answer other calls meanwhile.
    await setImmediate();
    signal.throwIfAborted();
    requireWithinLimit();
    const result = await previewHost(host, project, context, signal);
    totalSteps += result.changes.length;
    for (const change of result.changes) {
      diffCharacters += change.diff?.length ?? 0;
      if (change.diff && diffCharacters > MAX_DIFF_CHARACTERS) change.diff = "(not shown: the plan is too large)";
    }
    requireWithinLimit();
    return result;
  }

  const limiter = new Limiter(AGENTS_ASKED_AT_ONCE);
  const previews = await Promise.all(
    project.planned.hosts().map((host) => limiter.run(() => previewWithinLimit(host))),
  );
  const warnings = previews.flatMap((each) => each.warnings);
  if (request.newHosts.length > 0) warnings.push(...factSelectorWarnings(project.planned));
  return { changes: previews.flatMap(({ changes }) => changes), warnings: warnings.sort() };
}
