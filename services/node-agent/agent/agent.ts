import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import {
  Assignment,
  type AttachRequest,
  HubServiceService,
  type PreviewRequest,
  type Report,
} from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { backoffMs, sleep, withDeadline } from "../../../libs/base/waiting.js";
import { Connection } from "../../../libs/rpc/client.js";
import type { Endpoint } from "../../../libs/system/peers.js";
import type { HostSystem } from "../drivers/host-system.js";
import { previewChanges } from "../drivers/preview.js";
import { enrol, storedCredentials } from "./enrol.js";
import type { AgentLog } from "./log.js";
import { goalOf, Reconciler } from "./reconciler.js";

export type AgentOptions = Readonly<{
  stateDir: string;
  system: HostSystem;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  log: AgentLog;
}>;

const RECONNECT = { firstMs: 250, longestMs: 5_000 };

type Send = (request: AttachRequest) => void;

const assignmentPath = (stateDir: string): string => join(stateDir, "assignment.binpb");

async function sendReports(reconciler: Reconciler, system: HostSystem, send: Send, signal: AbortSignal): Promise<void> {
  const facts = await system.facts();
  let sent: Omit<Report, "facts"> | undefined;
  while (!signal.aborted) {
    const report = reconciler.takeReport();
    if (report && !isDeepStrictEqual(report, sent)) {
      send({ message: { $case: "report", value: { ...report, facts } } });
      sent = { ...report, done: [] };
    }
    await reconciler.news.wait(Number.POSITIVE_INFINITY, signal);
  }
}

async function answerPreview(
  { id, assignment = Assignment.create() }: PreviewRequest,
  system: HostSystem,
  send: Send,
): Promise<void> {
  send({ message: { $case: "preview", value: { id, changes: await previewChanges(system, goalOf(assignment)) } } });
}

/** One connection's life. It ends by throwing, unless the signal aborts. */
async function attach(
  options: AgentOptions,
  reconciler: Reconciler,
  onAttached: () => void,
  stop: AbortSignal,
): Promise<void> {
  const { stateDir, system, joinToken } = options;
  const { address, publicAddress = "" } = await options.findHub();
  const credentials =
    (await storedCredentials(stateDir)) ??
    (await withDeadline(stop, 30_000, async (signal) =>
      enrol({ stateDir, joinToken, publicHub: publicAddress, facts: await system.facts() }, signal),
    ));

  const connection = new Connection(address, credentials);
  await withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
    const { send, responses } = connection.stub(HubServiceService).attach(signal);
    const logFailure = (error: unknown): void =>
      options.log.warn({ error: messageOf(error) }, "cannot report to the hub");
    let reporting: Promise<void> | undefined;
    for await (const { message } of responses) {
      if (reporting === undefined) onAttached();
      reporting ??= sendReports(reconciler, system, send, signal).catch(logFailure);
      if (message?.$case === "preview") answerPreview(message.value, system, send).catch(logFailure);
      if (message?.$case === "assignment") {
        await replaceFile(assignmentPath(stateDir), Assignment.encode(message.value).finish());
        reconciler.assign(message.value);
      }
    }
    if (!signal.aborted) throw new Error("the hub closed the stream");
  }).finally(() => connection.close());
}

/** Converges on the last assignment at once, and dials the hub for newer ones, until the signal aborts. */
export async function runAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { stateDir, system, log } = options;
  const reconciler = new Reconciler(system, log);
  const stored = await unlessMissing(readFile(assignmentPath(stateDir)));
  if (stored) reconciler.assign(Assignment.decode(stored));

  async function stayAttached(): Promise<void> {
    let [failures, lastError] = [0, ""];
    const onAttached = (): void => {
      [failures, lastError] = [0, ""];
      log.info({}, "connected to the hub");
    };
    while (!signal.aborted) {
      await attach(options, reconciler, onAttached, signal).catch((error: unknown) => {
        if (messageOf(error) !== lastError && !signal.aborted)
          log.warn({ error: messageOf(error) }, "no hub; still trying");
        lastError = messageOf(error);
      });
      await sleep(backoffMs(RECONNECT, ++failures), signal);
    }
  }
  await Promise.all([reconciler.run(signal), stayAttached()]);
}
