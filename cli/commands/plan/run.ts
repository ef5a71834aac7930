import type { PlanResponse } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { planManifest } from "../../client/apply.js";
import { withServer } from "../../client/connect.js";
import { loadManifest } from "../../client/manifests.js";
import { EXIT_STATUS } from "../../failure.js";
import { printChanges } from "../../output/changes.js";
import { printLines, warn } from "../../output/terminal.js";
import type { PlanOptions } from "./command.js";
import { formatPlanAsMarkdown, formatRefusalAsMarkdown } from "./markdown.js";

async function planSource(project: string, name: string, branch: string): Promise<PlanResponse> {
  const response = await withServer("plan", ({ topology }) => topology.planGitSource({ project, name, branch }));
  if (response.problems.length > 0) {
    throw new UsageError([`commit ${response.commit} would change nothing:`, ...response.problems].join("\n"));
  }
  return response;
}

async function requestPlan({ project, file, source, branch = "" }: PlanOptions): Promise<PlanResponse> {
  if (source !== undefined) return planSource(project, source, branch);
  if (file === undefined || branch !== "") {
    throw new UsageError("say what to plan, with -f PATH or --source NAME [--branch NAME]");
  }

  const manifest = await loadManifest(file, { partial: true });
  return withServer("plan", ({ system }) => planManifest(system, manifest));
}

export async function run(options: PlanOptions): Promise<void> {
  const { output, exitCode } = options;
  const { changes, warnings } = await requestPlan(options).catch((error: unknown) => {
    // A pipeline that posts the output as a comment should post a refusal too.
    if (output === "markdown" && error instanceof UsageError)
      printLines(formatRefusalAsMarkdown(error.message.split("\n")));
    throw error;
  });

  if (output === "markdown") {
    printLines(formatPlanAsMarkdown(changes, warnings));
  } else {
    warn(warnings);
    printChanges(changes, { output });
  }
  if (exitCode && changes.length > 0) process.exitCode = EXIT_STATUS.planHasChanges;
}
