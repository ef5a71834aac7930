import { randomUUID } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { CONNECTED, conditionOf } from "../../api/conditions.js";
import { ConditionStatus, LogQuery, type ReadLogsRequest, type ReadLogsResponse } from "../../api/index.js";
import { type AnyResource, kinds, referenceTo } from "../../api/kinds.js";
import { durationMs } from "../../api/units.js";
import { quote } from "../../base/text.js";
import { pollUntil } from "../../base/waiting.js";
import { isUnitName } from "../../model/rules/host-names.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../rpc/errors.js";
import type { Call } from "../../rpc/handlers.js";
import type { Keyring } from "../../secrets/keyring.js";
import type { Store } from "../../store/store.js";
import { create } from "../../store/writes.js";
import { getResource } from "../resources/reads.js";

const ANSWER_WITHIN_MS = 30_000;
const MAX_LINES = 5_000;
const DEFAULT_LINES = 200;

/** Returns the name under which an Operation's output is sealed. */
export const outputName = ({ metadata }: AnyResource): string => `the output of Operation ${metadata.uid}`;

/**
 * Reads a host's journal. It stores an Operation, which the leading hub sends to the agent, and waits for the result.
 */
export async function readLogs(
  store: Store,
  keyring: Keyring,
  request: ReadLogsRequest,
  { actor, signal }: Call,
): Promise<ReadLogsResponse> {
  const { unit, lines, since } = request.query ?? LogQuery.create();
  if (unit !== "" && !isUnitName(unit))
    throw invalidArgument("query.unit", `${quote(unit)} is not a systemd unit's name`);
  if (lines > MAX_LINES) throw invalidArgument("query.lines", `must be at most ${MAX_LINES}`);
  if (since && durationMs(since) <= 0) throw invalidArgument("query.since", "must be more than zero");

  const host = await getResource(store, kinds.host, request);
  const { project, name } = host.metadata;
  const silent = new ApiError(
    status.UNAVAILABLE,
    "AGENT_SILENT",
    `the agent on ${name} does not answer; use journalctl there`,
  );
  if (conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE) throw silent;

  const subject = referenceTo(kinds.host, host);
  const logs = { unit, lines: lines || DEFAULT_LINES, since };
  const write = create(kinds.operation, {
    metadata: { project, name: `logs-${randomUUID()}`, owner: subject },
    spec: { host: name, logs, expiresAt: new Date(Date.now() + ANSWER_WITHIN_MS) },
  });
  const message = `up to ${logs.lines} lines of ${unit || "the whole journal"}`;
  await store.commit({ writes: [write], events: [{ subject, reason: "LogsRead", message }], actor });

  let operation = write.resource;
  const finished = async (): Promise<boolean> => {
    operation = (await store.get(kinds.operation, project, operation.metadata.name)) ?? operation;
    return operation.status.finishedAt !== undefined;
  };
  if (!(await pollUntil(finished, ANSWER_WITHIN_MS, signal))) throw silent;
  const { error, sealedOutput } = operation.status;
  if (error !== "") throw failedPrecondition("OPERATION_FAILED", `${name}: ${error}`);
  const output = keyring.unseal(outputName(operation), sealedOutput);
  return { lines: output === "" ? [] : output.split("\n") };
}
