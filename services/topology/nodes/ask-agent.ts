import { randomUUID } from "node:crypto";
import { status as grpc } from "@grpc/grpc-js";
import { NodeAgentServiceService, type NodeOperation } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { toDuration } from "../../../libs/api/units.js";
import { sleep } from "../../../libs/base/waiting.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import { outputName } from "../../../libs/server/hosts/host-logs.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";

const WITHIN_MS = 90_000;
/** The hub removes the Operation this long after its timeout, in case the caller is no longer there to do so. */
const EXPIRY_MARGIN_MS = 10_000;
const POLL_INTERVAL_MS = 100;

/** Runs one node operation on a host, waits for it, and returns its output. The Operation is removed afterwards. */
export async function askAgent(
  { store, peers, installation }: ServiceContext,
  { project, host }: Readonly<{ project: string; host: string }>,
  node: Partial<NodeOperation>,
  signal: AbortSignal,
): Promise<string> {
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const name = `asked.${randomUUID()}`;
  const expiresAt = new Date(Date.now() + WITHIN_MS + EXPIRY_MARGIN_MS);
  const spec = { host, node, timeout: toDuration(WITHIN_MS), expiresAt };
  await hub.editOperations(
    { start: [kinds.operation.complete({ metadata: { project, name }, spec })], remove: [] },
    signal,
  );

  while (true) {
    signal.throwIfAborted();
    const operation = await store.get(kinds.operation, project, name);
    if (operation === undefined)
      throw new ApiError(grpc.UNAVAILABLE, "AGENT_SILENT", `${host} has not answered; try again`);
    const { finishedAt, error, sealedOutput } = operation.status;
    if (finishedAt === undefined) {
      await sleep(POLL_INTERVAL_MS, signal);
      continue;
    }

    await hub.editOperations({ start: [], remove: [operation] }, signal);
    if (error !== "") throw failedPrecondition("OPERATION_FAILED", `on ${host}: ${error}`);
    return installation.keyring.unseal(outputName(operation), sealedOutput);
  }
}
