// Decides whether an edit may destroy the machines that it would, and words the refusal.
import type { Destruction } from "../../api/index.js";
import { count } from "../../base/text.js";
import { type ApiError, failedPrecondition } from "../../rpc/errors.js";
import { describeDestruction } from "./describe.js";
import type { Losses } from "./find-destructions.js";

export const NOT_CONFIRMED = "DESTROY_NOT_CONFIRMED";
export const PROTECTED = "DELETION_PROTECTED";

/**
 * How a destruction is confirmed: a person confirms it with the request, and a commit with each cluster's `allowPrune`.
 */
export type Consent = Readonly<{ from: "request"; allowDestroy: boolean } | { from: "git" }>;

/** The room for the list of groups, given that an error's message is cut off at 800 characters. */
const MAX_LIST_LENGTH = 560;
const MAX_MACHINE_NAMES = 8;

/** Returns those of a cluster's destructions that may not go ahead. */
export function withoutConsent({ cluster, destructions }: Losses, consent: Consent): Destruction[] {
  const isConfirmed = consent.from === "git" ? cluster.spec.allowPrune : consent.allowDestroy;
  return destructions.filter((each) => each.protected || (each.needsConfirmation && !isConfirmed));
}

function formatList(destructions: readonly Destruction[]): string {
  const lines: string[] = [];
  for (const line of destructions.map((each) => `\n  ${describeDestruction(each, MAX_MACHINE_NAMES)}`)) {
    if (lines.length > 0 && lines.join("").length + line.length > MAX_LIST_LENGTH) break;
    lines.push(line);
  }
  const hidden = destructions.length - lines.length;
  return lines.join("") + (hidden > 0 ? `\n  and ${count(hidden, "more group")}, which \`oakum plan\` lists` : "");
}

/** Returns the error with which an apply is refused, or undefined if all that it destroys is confirmed. */
export function refusalOf(losses: readonly Losses[], consent: Consent): ApiError | undefined {
  const refused = losses.flatMap((each) => withoutConsent(each, consent));
  if (refused.length === 0) return undefined;

  const underProtection = refused.filter((each) => each.protected);
  if (underProtection.length > 0) {
    const message =
      "this edit would destroy machines under deletionProtection; lift that first, in an edit of its own:";
    return failedPrecondition(PROTECTED, message + formatList(underProtection));
  }

  const remedy = consent.from === "git" ? "set allowPrune on the cluster" : "pass --allow-destroy";
  const message = `this edit would destroy machines; if that is meant, ${remedy}:`;
  return failedPrecondition(NOT_CONFIRMED, message + formatList(refused));
}

/** Words the refusals as warnings, for a plan. A plan shows the steps even of an edit that an apply would refuse. */
export function warningsOf(losses: readonly Losses[]): string[] {
  return losses
    .flatMap(({ destructions }) => destructions)
    .filter(({ needsConfirmation }) => needsConfirmation)
    .map((each) => {
      const verdict = each.protected ? "deletionProtection refuses this" : "this needs --allow-destroy";
      return `${describeDestruction(each)}; ${verdict}`;
    });
}
