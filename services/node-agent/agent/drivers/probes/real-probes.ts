import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { connect, isIP } from "node:net";
import type { HttpProbe, TcpProbe } from "../../../../../libs/api/index.js";
import { durationMs, formatDuration } from "../../../../../libs/api/units.js";
import { codeOf, messageOf } from "../../../../../libs/base/errors.js";
import { lastLines, tryRun } from "../../../../../libs/base/programs.js";
import { describeRequest } from "../redaction.js";
import type { ProbeRunner } from "./probes.js";

const DEFAULT_TIMEOUT_MS = 5_000;
const LOOPBACK = "127.0.0.1";
const MAX_OUTPUT_BYTES = 4_000;

function connectionFailure(error: unknown, port: number, timeoutMs: number): Error {
  const code = codeOf(error);
  if (code === "ECONNREFUSED") return new Error(`nothing listens on port ${port}`);
  if (code === "ABORT_ERR") return new Error(`port ${port} does not answer within ${formatDuration(timeoutMs)}`);
  return new Error(`port ${port}: ${lastLines(messageOf(error))}`);
}

async function probeTcp({ address, port }: TcpProbe, timeoutMs: number): Promise<void> {
  const socket = connect({ host: address || LOOPBACK, port }).on("error", () => undefined);
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(timeoutMs) });
  } catch (error) {
    throw connectionFailure(error, port, timeoutMs);
  } finally {
    socket.destroy();
  }
}

async function probeHttp(http: HttpProbe, timeoutMs: number): Promise<void> {
  const { address, port, path, host, tls, status } = http;
  const request = (tls ? httpsGet : httpGet)({
    host: address || LOOPBACK,
    port,
    path,
    headers: host === "" ? {} : { host },
    servername: isIP(host) === 0 ? host : "",
    agent: false,
    rejectUnauthorized: false,
  }).on("error", () => undefined);

  let code: number;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
    code = response.on("error", () => undefined).statusCode ?? 0;
  } catch (error) {
    throw connectionFailure(error, port, timeoutMs);
  } finally {
    request.destroy();
  }

  const passes = status === 0 ? code >= 200 && code < 400 : code === status;
  if (!passes) throw new Error(`${describeRequest(http)} answers ${code}`);
}

async function probeProgram([program = "", ...args]: string[], timeoutMs: number, hideOutput: boolean): Promise<void> {
  const { code, stdout, stderr } = await tryRun([program, ...args], {
    timeoutMs,
    killSignal: "SIGKILL",
    maxOutputBytes: MAX_OUTPUT_BYTES,
  });
  if (code === 0) return;

  const failure = `${program} exits with ${code}`;
  const output = hideOutput ? "" : lastLines(stderr || stdout, 2);
  throw new Error(output ? `${failure}: ${output}` : failure);
}

export const realProbes: ProbeRunner = {
  run({ http, tcp, run, timeout }, options) {
    const timeoutMs = durationMs(timeout) || DEFAULT_TIMEOUT_MS;
    if (http) return probeHttp(http, timeoutMs);
    if (tcp) return probeTcp(tcp, timeoutMs);
    return probeProgram(run, timeoutMs, options?.hideOutput ?? false);
  },
};
