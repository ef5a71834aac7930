import { type PlanResponse, TopologyServiceService } from "../../libs/api/index.js";
import { UsageError } from "../../libs/base/errors.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { loadManifest, submit } from "../client/manifests.js";
import { showChanges } from "../output/changes.js";
import { markdownOf, markdownOfProblems } from "../output/markdown.js";
import { print, warn } from "../output/terminal.js";

type Options = ProjectOptions &
  Readonly<{
    file?: string[];
    source?: string;
    branch?: string;
    exitCode?: boolean;
    output?: "json" | "yaml" | "markdown";
  }>;

/** 1 to 3 say that the plan itself has failed. */
const THERE_ARE_CHANGES = 4;

async function planOf({ file, source: name, branch = "", project }: Options): Promise<PlanResponse> {
  if (name !== undefined) {
    const response = await withApi("plan", (_, connection) =>
      connection.stub(TopologyServiceService).planGitSource({ project, name, branch }),
    );
    if (response.problems.length === 0) return response;
    throw new UsageError([`commit ${response.commit} would change nothing:`, ...response.problems].join("\n"));
  }
  if (file === undefined || branch !== "")
    throw new UsageError("say what to plan, with -f PATH or --source NAME [--branch NAME]");
  const manifest = await loadManifest({ file }, true);
  return withApi("plan", (api) => submit(manifest, api.plan));
}

export async function plan({ output, exitCode, ...options }: Options): Promise<void> {
  const { changes, warnings } = await planOf(options).catch((error: unknown) => {
    if (output === "markdown" && error instanceof UsageError) print(...markdownOfProblems(error.message.split("\n")));
    throw error;
  });
  if (output === "markdown") print(...markdownOf(changes, warnings));
  else {
    warn(warnings);
    showChanges(changes, { output });
  }
  if (exitCode && changes.length > 0) process.exitCode = THERE_ARE_CHANGES;
}
