import { rootCertificates } from "node:tls";
import { type Cluster, type Hook, type HookRequest, LifecycleHookServiceService } from "../../../libs/api/index.js";
import { keyOf, type Whole } from "../../../libs/api/kinds.js";
import { hasLabels } from "../../../libs/api/labels.js";
import { durationMs } from "../../../libs/api/units.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sortedByName } from "../../../libs/base/order.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import type { HookName } from "../../../libs/model/kinds/hook/admit.js";
import { Connection } from "../../../libs/rpc/client.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../libs/server/secret-entries.js";
import { HOOK_AGREES, type HookQuestion, type HookReply, mergeHandlers } from "./planner/facts/hook-replies.js";

/**
 * A reply is kept long enough for a step's next hook to answer too. After that, a step that has not started asks again.
 */
const REPLY_STANDS_MS = 60_000;
const MAX_RETRY_AFTER_SECONDS = 86_400;
const MAX_MESSAGE_LENGTH = 1_000;

type HookCallerDependencies = Readonly<{
  hooksIn(project: string): readonly Whole<Hook>[];
  /** Called when the reply for a cluster has come. */
  wake(clusterKey: string): void;
}>;

/** Lists the Hook resources that are to be called for a cluster at this point of its life. */
export function handlersOf(hooks: readonly Whole<Hook>[], { metadata }: Whole<Cluster>, hook: HookName): Whole<Hook>[] {
  const applies = ({ spec }: Whole<Hook>): boolean =>
    spec.hooks.includes(hook) && hasLabels(metadata.labels, spec.selector?.matchLabels ?? {});
  return sortedByName(hooks.filter(applies));
}

/** A reply holds only for the spec that the cluster had when the hook was called. */
function keyOfCall({ metadata }: Whole<Cluster>, { hook, toVersion }: HookQuestion): string {
  return [metadata.uid, metadata.generation, hook, toVersion].join(" ");
}

function methodNameOf(hook: HookName): Uncapitalize<HookName> {
  return `${hook.charAt(0).toLowerCase()}${hook.slice(1)}` as Uncapitalize<HookName>;
}

/** Calls hook servers in the background, so that a slow one holds no worker and no other cluster. */
export class HookCaller {
  readonly #context: ServiceContext;
  readonly #signal: AbortSignal;
  readonly #dependencies: HookCallerDependencies;
  readonly #calls = new Map<string, { reply?: HookReply }>();

  constructor(context: ServiceContext, signal: AbortSignal, dependencies: HookCallerDependencies) {
    this.#context = context;
    this.#signal = signal;
    this.#dependencies = dependencies;
  }

  /**
   * Returns the reply, or undefined until a call has been answered. A hook that no server handles agrees without a
   * call.
   */
  replyTo(cluster: Whole<Cluster>, question: HookQuestion): HookReply | undefined {
    if (this.#handlersOf(cluster, question).length === 0) return HOOK_AGREES;
    return this.#calls.get(keyOfCall(cluster, question))?.reply;
  }

  /** Starts the call, unless it is under way. */
  call(cluster: Whole<Cluster>, question: HookQuestion): void {
    const key = keyOfCall(cluster, question);
    if (this.#calls.has(key)) return;
    const call: { reply?: HookReply } = {};
    this.#calls.set(key, call);
    const expire = (): void => {
      if (this.#calls.get(key) === call) this.#calls.delete(key);
    };

    const { project, name, uid, labels, annotations } = cluster.metadata;
    const { hook, fromVersion, toVersion } = question;
    const request = { project, cluster: name, uid, labels, annotations, fromVersion, toVersion };
    const answers = this.#handlersOf(cluster, question).map((handler) => this.#answerOf(handler, hook, request));
    void Promise.all(answers).then((replies) => {
      call.reply = mergeHandlers(replies);
      setTimeout(expire, REPLY_STANDS_MS).unref();
      this.#dependencies.wake(keyOf(cluster.metadata));
    });
  }

  /** Drops a reply, so that the next call goes to the servers again. */
  forget(cluster: Whole<Cluster>, question: HookQuestion): void {
    this.#calls.delete(keyOfCall(cluster, question));
  }

  #handlersOf(cluster: Whole<Cluster>, { hook }: HookQuestion): Whole<Hook>[] {
    return handlersOf(this.#dependencies.hooksIn(cluster.metadata.project), cluster, hook);
  }

  /** Calls one server, and never rejects. If the server cannot be called, its `failurePolicy` decides the reply. */
  async #answerOf(handler: Whole<Hook>, hook: HookName, request: HookRequest): Promise<HookReply> {
    const { metadata, spec } = handler;
    try {
      const { failed, message, retryAfterSeconds } = await this.#send(handler, hook, request);
      // The cluster is up by the time of this hook, so there is nothing for it to hold back.
      const mayBlock = hook !== "AfterControlPlaneInitialized";
      return {
        failed,
        retryAfterSeconds: mayBlock ? Math.min(retryAfterSeconds, MAX_RETRY_AFTER_SECONDS) : 0,
        message: message.slice(0, MAX_MESSAGE_LENGTH) || (failed ? `Hook ${metadata.name} reports a failure` : ""),
      };
    } catch (error) {
      if (spec.failurePolicy === "ignore" && !this.#signal.aborted) return HOOK_AGREES;
      const cause = messageOf(error).replace(/^cannot reach oakum at \S+ /, "");
      const message = `cannot call Hook ${metadata.name} at ${spec.address}: ${cause}`;
      return { failed: true, retryAfterSeconds: 0, message };
    }
  }

  async #send({ metadata, spec }: Whole<Hook>, hook: HookName, request: HookRequest): Promise<HookReply> {
    const token = spec.token && (await readSecretEntry(this.#context, metadata.project, spec.token)).trim();
    // gRPC would refuse such a token too, but would quote it in the error.
    if (token && !/^[ -~]+$/.test(token)) throw new Error("its token is not one line of ASCII; set it again");

    const trust = { ...this.#context.peers.credentials, ca: spec.ca || rootCertificates.join("\n") };
    const connection = new Connection(spec.address, trust, spec.plaintext ? "plaintext" : "outside");
    try {
      connection.bearerToken = token;
      const method = connection.stub(LifecycleHookServiceService)[methodNameOf(hook)];
      return await withDeadline(this.#signal, durationMs(spec.timeout), (signal) => method(request, signal));
    } finally {
      connection.close();
    }
  }
}
