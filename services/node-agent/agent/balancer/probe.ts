import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { connect } from "node:net";
import type { BalancerAssignment } from "../../../../libs/api/index.js";

const ANSWER_WITHIN_MS = 2_000;

/** Whether a member passes its check. The nginx that distributions ship cannot ask by itself. */
export async function probe(
  { targetPort: port, healthCheckPath: path, healthCheckTls }: BalancerAssignment,
  host: string,
): Promise<boolean> {
  const signal = AbortSignal.timeout(ANSWER_WITHIN_MS);
  const call =
    path === ""
      ? connect({ host, port })
      : (healthCheckTls ? httpsGet : httpGet)({ host, port, path, agent: false, rejectUnauthorized: false });
  call.on("error", () => undefined);
  try {
    const [response] = (await once(call, path === "" ? "connect" : "response", { signal })) as [IncomingMessage?];
    const code = response?.on("error", () => undefined).statusCode ?? 200;
    return code >= 200 && code < 400;
  } catch {
    return false;
  } finally {
    call.destroy();
  }
}
