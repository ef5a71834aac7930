import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { connect } from "node:net";
import type { BalancerAssignment } from "../../../../libs/api/index.js";

const ANSWER_WITHIN_MS = 2_000;

async function acceptsConnection(host: string, port: number, signal: AbortSignal): Promise<boolean> {
  const socket = connect({ host, port });
  socket.on("error", () => undefined);
  try {
    await once(socket, "connect", { signal });
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}

async function answersHttp(ingress: BalancerAssignment, host: string, signal: AbortSignal): Promise<boolean> {
  const { targetPort: port, healthCheckPath: path, healthCheckTls } = ingress;
  const get = healthCheckTls ? httpsGet : httpGet;
  const request = get({ host, port, path, agent: false, rejectUnauthorized: false });
  request.on("error", () => undefined);
  try {
    const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
    response.on("error", () => undefined);
    const { statusCode = 0 } = response;
    return statusCode >= 200 && statusCode < 400;
  } catch {
    return false;
  } finally {
    request.destroy();
  }
}

/** Checks a member's health. The agent does this because the nginx that distributions ship has no active checks. */
export function probe(ingress: BalancerAssignment, host: string): Promise<boolean> {
  const signal = AbortSignal.timeout(ANSWER_WITHIN_MS);
  if (ingress.healthCheckPath === "") return acceptsConnection(host, ingress.targetPort, signal);
  return answersHttp(ingress, host, signal);
}
