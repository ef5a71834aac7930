import { once } from "node:events";
import { connect } from "node:net";
import { HubServiceService } from "../../../../libs/api/index.js";
import { type Address, parseAddresses } from "../../../../libs/base/address.js";
import { withDeadline } from "../../../../libs/base/waiting.js";
import { Connection, type Trust } from "../../../../libs/rpc/client.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";

const ANSWER_WITHIN_MS = 5_000;
/** The hub's kernel accepts a connection however busy the hub is. This leaves time for one lost packet. */
const ACCEPT_WITHIN_MS = 2_500;

async function accepts(address: Address, signal: AbortSignal): Promise<void> {
  const socket = connect(address).on("error", () => undefined);
  await once(socket, "connect", { signal }).finally(() => socket.destroy());
}

export function hubProbe(findAddress: () => Promise<string>, trust: () => Trust, stop: AbortSignal): HubProbe {
  async function connectToAny(signal: AbortSignal): Promise<void> {
    await Promise.any(parseAddresses(await findAddress()).map((address) => accepts(address, signal)));
  }

  async function confirm(signal: AbortSignal): Promise<void> {
    const connection = new Connection(await findAddress(), trust());
    await connection
      .stub(HubServiceService)
      .confirm({}, signal)
      .finally(() => connection.close());
  }

  const succeeds = (work: typeof confirm, withinMs: number): Promise<boolean> =>
    withDeadline(stop, withinMs, work).then(
      () => true,
      () => false,
    );
  return {
    accepts: () => succeeds(connectToAny, ACCEPT_WITHIN_MS),
    answers: () => succeeds(confirm, ANSWER_WITHIN_MS),
  };
}
