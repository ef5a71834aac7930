import { status } from "@grpc/grpc-js";
import type { GetRequest, GitSource, SyncGitSourceRequest } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { pollUntil } from "../../../libs/base/waiting.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import type { Call, Unary } from "../../../libs/rpc/handlers.js";
import { requestRun } from "../../../libs/server/git-requests.js";
import { PAUSED_AFTER_RESTORE } from "../../../libs/server/installation/restore.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import type { TopologyPart } from "../part.js";
import { FOLLOWED_KINDS, gitController } from "./controller.js";
import { planBranch } from "./plan.js";
import { GitError } from "./repository.js";
import { editSecrets, readSecrets } from "./secret-calls.js";

/** This is shorter than a client's usual deadline, so that the client gets an explanation instead of a timeout. */
const SYNC_WITHIN_MS = 110_000;

export function gitPart(
  context: ServiceContext,
): TopologyPart<"syncGitSource" | "planGitSource" | "readGitSecrets" | "editGitSecrets"> {
  const { store, installation } = context;

  /** Builds the handler of a call on one GitSource, and gives git's errors their gRPC codes. */
  function onSource<R extends GetRequest, T>(
    work: (source: Whole<GitSource>, request: R, call: Call) => Promise<T>,
  ): Unary<R, T> {
    async function handle(request: R, call: Call): Promise<T> {
      const source = await getResource(store, kinds.gitSource, request);
      try {
        return await work(source, request, call);
      } catch (error) {
        if (error instanceof GitError) throw failedPrecondition("GIT_FAILED", error.message);
        if (error instanceof UsageError) throw new ApiError(status.INVALID_ARGUMENT, "INVALID_REQUEST", error.message);
        throw error;
      }
    }
    return { access: "write", handle };
  }

  async function sync(
    source: Whole<GitSource>,
    request: SyncGitSourceRequest,
    { actor, signal }: Call,
  ): Promise<GitSource> {
    if (installation.isPaused) throw failedPrecondition("PAUSED", PAUSED_AFTER_RESTORE);
    const requestNumber = await requestRun(store, request, ({ status: { rewrittenTo } }) => {
      if (!request.acceptRewrite) return {};
      if (rewrittenTo === "")
        throw failedPrecondition("NOT_REWRITTEN", "no force-push is held back; sync without accepting one");
      const events = [
        { subject: referenceTo(kinds.gitSource, source), reason: "RewriteAccepted", message: `commit ${rewrittenTo}` },
      ];
      return { accepted: rewrittenTo, events, actor };
    });

    const read = (): Promise<Whole<GitSource>> => getResource(store, kinds.gitSource, request);
    const isAnswered = async (): Promise<boolean> => (await read()).status.answered >= requestNumber;
    if (await pollUntil(isAnswered, SYNC_WITHIN_MS, signal)) return read();
    throw new ApiError(
      status.DEADLINE_EXCEEDED,
      "STILL_RUNNING",
      "the run has not ended yet; `oakum get gitsources` shows when it has",
    );
  }

  return {
    calls: {
      syncGitSource: onSource(sync),
      planGitSource: onSource((source, { branch }, { signal }) =>
        planBranch(context, source, branch || source.spec.branch, signal),
      ),
      readGitSecrets: onSource((source, _, { signal }) => readSecrets(context, source, signal)),
      editGitSecrets: onSource(async (source, { edit }, call) => ({
        commit: await editSecrets(context, source, edit, call),
      })),
    },
    kinds: [kinds.gitSource, ...FOLLOWED_KINDS],
    prepare: (term) => gitController(context, term),
  };
}
