// Lines that both the fleet's table and a cluster's tree show.

import { isReady } from "../../../libs/api/conditions.js";
import type { DisruptionBudget, Host } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { stateOf } from "../../output/columns.js";

/** Lists a host's warnings, and the problems that its state does not name. That names the first one, or else a hold. */
export function describeHostRemarks({ status }: Whole<Host>): string[] {
  const furtherProblems = status.hold ? status.problems : status.problems.slice(1);
  return [
    ...furtherProblems.map(({ area, target, message }) => `${area} ${target}: ${message}`),
    ...status.warnings.map((warning) => `warning: ${warning}`),
  ];
}

export function describeBlockedBudgets(budgets: readonly Whole<DisruptionBudget>[]): string[] {
  return budgets
    .filter((budget) => !isReady(budget))
    .map((budget) => `Permits of ${budget.metadata.name}, ${budget.status.waitingHosts} waiting. ${stateOf(budget)}`);
}
