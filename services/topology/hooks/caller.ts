import { rootCertificates } from "node:tls";
import type { HookName } from "../../../libs/admission/rules/hook.js";
import { type Cluster, type Hook, type HookRequest, LifecycleHookServiceService } from "../../../libs/api/index.js";
import { keyOf, type Whole } from "../../../libs/api/kinds.js";
import { hasLabels } from "../../../libs/api/labels.js";
import { messageOf } from "../../../libs/base/errors.js";
import { sortedByName } from "../../../libs/base/order.js";
import { withDeadline } from "../../../libs/base/waiting.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { Connection } from "../../../libs/rpc/client.js";
import type { ServiceContext } from "../../../libs/system/process/service.js";
import { readSecretEntry } from "../../../libs/system/secret-entries.js";
import { type HookReply, mergeHandlers } from "./replies.js";

export type HookQuestion = Readonly<{ hook: HookName; fromVersion: string; toVersion: string }>;

/** Long enough for the next hook of a step to answer too. After that a step that has not started asks again. */
const ANSWER_STANDS_MS = 60_000;

export function handlersOf(hooks: readonly Whole<Hook>[], { metadata }: Whole<Cluster>, hook: HookName): Whole<Hook>[] {
  return sortedByName(
    hooks.filter(
      ({ spec }) => spec.hooks.includes(hook) && hasLabels(metadata.labels, spec.selector?.matchLabels ?? {}),
    ),
  );
}

/** Calls hook servers in the background, so that a slow one holds no worker and no other cluster. */
export class HookCaller {
  readonly #context: ServiceContext;
  readonly #signal: AbortSignal;
  readonly #wake: (clusterKey: string) => void;
  readonly #calls = new Map<string, { reply?: HookReply }>();

  constructor(context: ServiceContext, signal: AbortSignal, wake: (clusterKey: string) => void) {
    this.#context = context;
    this.#signal = signal;
    this.#wake = wake;
  }

  /** Undefined until the answer is there. One that blocks is given once: from then on the cluster's status has it. */
  replyTo(
    cluster: Whole<Cluster>,
    handlers: readonly Whole<Hook>[],
    { hook, fromVersion, toVersion }: HookQuestion,
  ): HookReply | undefined {
    if (handlers.length === 0) return mergeHandlers([]);
    const { project, name, uid, labels, annotations, generation } = cluster.metadata;
    const key = [uid, generation, hook, toVersion].join(" ");
    const known = this.#calls.get(key);
    if (known?.reply && (known.reply.failed || known.reply.retryAfterSeconds > 0)) this.#calls.delete(key);
    if (known) return known.reply;

    const call: { reply?: HookReply } = {};
    this.#calls.set(key, call);
    const request = { project, cluster: name, uid, labels, annotations, fromVersion, toVersion };
    void Promise.all(handlers.map((handler) => this.#call(handler, hook, request))).then((replies) => {
      call.reply = mergeHandlers(replies);
      setTimeout(() => this.#calls.get(key) === call && this.#calls.delete(key), ANSWER_STANDS_MS).unref();
      this.#wake(keyOf(cluster.metadata));
    });
    return undefined;
  }

  async #call({ metadata, spec }: Whole<Hook>, hook: HookName, request: HookRequest): Promise<HookReply> {
    let connection: Connection | undefined;
    try {
      const trust = { ...this.#context.peers.credentials, ca: spec.ca || rootCertificates.join("\n") };
      connection = new Connection(spec.address, trust, spec.plaintext ? "plaintext" : "outside");
      const token = spec.token && (await readSecretEntry(this.#context, metadata.project, spec.token)).trim();
      // gRPC's own refusal would quote it.
      if (token && !/^[ -~]+$/.test(token)) throw new Error("its token is not one line of ASCII; set it again");
      connection.bearerToken = token;
      const method =
        connection.stub(LifecycleHookServiceService)[
          `${hook.charAt(0).toLowerCase()}${hook.slice(1)}` as Uncapitalize<HookName>
        ];
      const { failed, message, retryAfterSeconds } = await withDeadline(
        this.#signal,
        durationMs(spec.timeout),
        (signal) => method(request, signal),
      );
      const waitSeconds = hook === "AfterControlPlaneInitialized" ? 0 : Math.min(retryAfterSeconds, 86_400);
      return {
        failed,
        retryAfterSeconds: waitSeconds,
        message: message.slice(0, 1_000) || (failed ? `Hook ${metadata.name} reports a failure` : ""),
      };
    } catch (error) {
      const failed = spec.failurePolicy !== "ignore" || this.#signal.aborted;
      return {
        failed,
        retryAfterSeconds: 0,
        message: failed
          ? `cannot call Hook ${metadata.name} at ${spec.address}: ${messageOf(error).replace(/^cannot reach oakum at \S+ /, "")}`
          : "",
      };
    } finally {
      connection?.close();
    }
  }
}
