import { conditionOf, isReady, READY } from "../../libs/api/conditions.js";
import { Applied, type GitSource, TopologyServiceService } from "../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { count } from "../../libs/base/text.js";
import { printResource } from "../../libs/model/manifest/print.js";
import type { Connection } from "../../libs/rpc/client.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { findSource, ownedBy, pauseSource } from "../client/git-sources.js";
import { waitForApplied } from "../client/wait.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, warn } from "../output/terminal.js";

type Options = ProjectOptions & OutputOptions;

async function syncNow(
  connection: Connection,
  { metadata }: Whole<GitSource>,
  acceptRewrite = false,
): Promise<Whole<GitSource>> {
  return kinds.gitSource.complete(
    await connection.stub(TopologyServiceService).syncGitSource({ ...metadata, acceptRewrite }),
  );
}

/** Throws unless the newest commit is applied and the current file is pushed. */
function report(source: Whole<GitSource>, { output }: OutputOptions): void {
  const { metadata, status } = source;
  if (output) printData(printResource({ kind: kinds.gitSource, resource: source }), output);
  warn(
    status.leftovers.map(
      ({ resource, reason }) => `${resource?.kind} ${resource?.name} is no longer declared, and stays: ${reason}`,
    ),
  );
  const { reason, message } = conditionOf(source, READY) ?? {};
  if (reason === "InvalidCommit")
    throw new UsageError([`commit ${status.commit} changes nothing:`, ...status.problems].join("\n"));
  if (!isReady(source)) throw new Error(`GitSource ${metadata.name}: ${message}`);
  if (!output)
    print(
      `GitSource ${metadata.name} is at commit ${status.appliedCommit}, with ${count(status.resources.length, "resource")}.`,
    );
}

export function sync(
  name: string | undefined,
  options: Options & Readonly<{ acceptRewrite?: boolean }>,
): Promise<void> {
  return withApi("git sync", async (api, connection) =>
    report(await syncNow(connection, await findSource(api, options.project, name), options.acceptRewrite), options),
  );
}

export function run(
  name: string | undefined,
  options: Options & Readonly<{ once?: boolean; untilReady?: boolean; timeout: number }>,
): Promise<void> {
  if (!options.once && !options.untilReady)
    throw new UsageError("give --once or --until-ready; the server itself runs a source for good");
  const deadlineMs = performance.now() + options.timeout;
  return withApi("git run", async (api, connection) => {
    let source = await syncNow(connection, await findSource(api, options.project, name));
    // A commit that lands meanwhile is waited for too.
    for (let awaited = ""; options.untilReady && isReady(source) && source.status.appliedCommit !== awaited; ) {
      awaited = source.status.appliedCommit;
      const declared = new Set(source.status.resources.map(({ uid }) => uid));
      const applied = (await ownedBy(api, source))
        .filter(({ resource }) => declared.has(resource.metadata.uid))
        .map(({ kind, resource }) =>
          Applied.fromPartial({ resource: referenceTo(kind, resource), generation: resource.metadata.generation }),
        );
      await waitForApplied(api, applied, {
        timeoutMs: Math.max(1, Math.round((deadlineMs - performance.now()) / 1_000)) * 1_000,
      });
      source = await syncNow(connection, source);
    }
    report(source, options);
  });
}

export function setPaused(name: string | undefined, paused: boolean, { project }: ProjectOptions): Promise<void> {
  return withApi(`git ${paused ? "pause" : "resume"}`, async (api) => {
    const source = await findSource(api, project, name);
    await pauseSource(api, source, paused);
    print(`GitSource ${source.metadata.name} ${paused ? "is paused" : "runs again"}.`);
  });
}
