// Whether an edit may destroy what it would.
import type { Destruction } from "../../api/index.js";
import { count } from "../../base/text.js";
import { type ApiError, failedPrecondition } from "../../rpc/errors.js";
import { describeDestruction } from "./describe.js";
import type { Losses } from "./find-destructions.js";

export const NOT_CONFIRMED = "DESTROY_NOT_CONFIRMED";
export const PROTECTED = "DELETION_PROTECTED";

/** A person confirms with the request, and a commit with each cluster's `allowPrune`. */
export type Consent = Readonly<{ from: "request"; allowDestroy: boolean } | { from: "git" }>;

/** An error's message is cut off at 800 characters. */
const LIST_CHARACTERS = 560;

/** Those of a cluster's destructions that may not go ahead. */
export function withoutConsent({ cluster, destructions }: Losses, consent: Consent): Destruction[] {
  const isConfirmed = consent.from === "git" ? cluster.spec.allowPrune : consent.allowDestroy;
  return destructions.filter((each) => each.protected || (each.needsConfirmation && !isConfirmed));
}

function listed(destructions: readonly Destruction[]): string {
  const lines: string[] = [];
  for (const line of destructions.map((each) => `\n  ${describeDestruction(each, 8)}`)) {
    if (lines.length > 0 && lines.join("").length + line.length > LIST_CHARACTERS) break;
    lines.push(line);
  }
  const hidden = destructions.length - lines.length;
  return lines.join("") + (hidden > 0 ? `\n  and ${count(hidden, "more group")}, which \`oakum plan\` lists` : "");
}

export function refusalOf(losses: readonly Losses[], consent: Consent): ApiError | undefined {
  const refused = losses.flatMap((each) => withoutConsent(each, consent));
  const guarded = refused.filter((each) => each.protected);
  if (guarded.length > 0) {
    const message =
      "this edit would destroy machines under deletionProtection; lift that first, in an edit of its own:";
    return failedPrecondition(PROTECTED, message + listed(guarded));
  }
  if (refused.length === 0) return undefined;
  const remedy = consent.from === "git" ? "set allowPrune on the cluster" : "pass --allow-destroy";
  const message = `this edit would destroy machines; if that is meant, ${remedy}:`;
  return failedPrecondition(NOT_CONFIRMED, message + listed(refused));
}

/** For a plan, which shows the steps of an edit that an apply would refuse. */
export function warningsOf(losses: readonly Losses[]): string[] {
  return losses
    .flatMap(({ destructions }) => destructions)
    .filter(({ needsConfirmation }) => needsConfirmation)
    .map((each) => {
      const verdict = each.protected ? "deletionProtection refuses this" : "this needs --allow-destroy";
      return `${describeDestruction(each)}; ${verdict}`;
    });
}
