import { type Host, type SurveyAgentsResponse, SurveyedAgent } from "../../../../libs/api/index.js";
import { isKind, keyOf, kinds, referenceTo, type Whole } from "../../../../libs/api/kinds.js";
import { Limiter, pollUntil, withDeadline } from "../../../../libs/base/waiting.js";
import type { Store } from "../../../../libs/store/store.js";
import { bounded } from "../bounded.js";
import type { Sessions } from "./sessions.js";

const ANSWER_WITHIN_MS = 15_000;
/** Every running agent has called within this time after the hub's start, whether or not it has a Host. */
const ALL_HAVE_CALLED_MS = 6_000;
const SETTLE_WITHIN_MS = 30_000;
const AGENTS_ASKED_AT_ONCE = 64;

/** Asks each agent what it has done since the backup, and what it would do in order to reach the restored state. */
export async function surveyAgents(
  store: Store,
  sessions: Sessions,
  journalSince: Date,
  signal: AbortSignal,
): Promise<SurveyAgentsResponse> {
  const { entries } = await store.snapshot([kinds.host]);
  const hosts = entries.flatMap((entry) => (isKind(entry, kinds.host) ? entry.resource : []));
  const isSettled = (host: Whole<Host>): boolean =>
    sessions.get(keyOf(host.metadata))?.report !== undefined || sessions.graceLeftMs(host) <= 0;
  await pollUntil(() => sessions.ageMs > ALL_HAVE_CALLED_MS && hosts.every(isSettled), SETTLE_WITHIN_MS, signal);

  async function survey(host: Whole<Host>, deadline: AbortSignal): Promise<SurveyedAgent> {
    const session = sessions.get(keyOf(host.metadata));
    const [journal, preview] = await Promise.all([
      session?.ask({ journalSince }, deadline),
      session?.withheld?.state && session.ask({ preview: session.withheld }, deadline),
    ]);
    return SurveyedAgent.fromPartial({
      host: referenceTo(kinds.host, host),
      silent: journal === undefined,
      ...bounded({ laterOperations: journal?.journal, changes: preview?.changes }),
    });
  }

  const limiter = new Limiter(AGENTS_ASKED_AT_ONCE);
  const known = hosts.map((host) =>
    limiter.run(() => withDeadline(signal, ANSWER_WITHIN_MS, (deadline) => survey(host, deadline))),
  );
  const unknown = sessions.unknownAgents().map((host) => SurveyedAgent.fromPartial({ host, unknown: true }));
  return { items: [...(await Promise.all(known)), ...unknown] };
}
