import { once } from "node:events";
import { connect } from "node:net";
import { HubServiceService } from "../../../../libs/api/index.js";
import { type Address, parseAddresses } from "../../../../libs/base/address.js";
import { withDeadline } from "../../../../libs/base/waiting.js";
import { Connection, type Trust } from "../../../../libs/rpc/client.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";

const ANSWER_TIMEOUT_MS = 5_000;
/** The hub's kernel accepts a connection however busy the hub is. This leaves time for one lost packet. */
const ACCEPT_TIMEOUT_MS = 2_500;

async function connectOnce(address: Address, signal: AbortSignal): Promise<void> {
  const socket = connect(address).on("error", () => undefined);
  await once(socket, "connect", { signal }).finally(() => socket.destroy());
}

/** Returns the probe with which new firewall rules and bridges are tested. */
export function hubProbe(findAddress: () => Promise<string>, trust: () => Trust, stop: AbortSignal): HubProbe {
  async function connectToAny(signal: AbortSignal): Promise<void> {
    const addresses = parseAddresses(await findAddress());
    await Promise.any(addresses.map((address) => connectOnce(address, signal)));
  }

  async function confirm(signal: AbortSignal): Promise<void> {
    const connection = new Connection(await findAddress(), trust());
    await connection
      .stub(HubServiceService)
      .confirm({}, signal)
      .finally(() => connection.close());
  }

  function succeeds(work: (signal: AbortSignal) => Promise<void>, timeoutMs: number): Promise<boolean> {
    return withDeadline(stop, timeoutMs, work).then(
      () => true,
      () => false,
    );
  }

  return {
    accepts: () => succeeds(connectToAny, ACCEPT_TIMEOUT_MS),
    answers: () => succeeds(confirm, ANSWER_TIMEOUT_MS),
  };
}
