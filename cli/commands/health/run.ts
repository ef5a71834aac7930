import { parseAddress } from "../../../libs/base/address.js";
import { withClient } from "../../client/connect.js";
import { print } from "../../output/terminal.js";
import type { InternalClient } from "../../sdk/client.js";
import { configPath } from "../../sdk/config.js";

const TIMEOUT_MS = 5_000;

async function checkHealth({ address, isServing }: InternalClient): Promise<void> {
  if (!(await isServing())) throw new Error(`oakum at ${address} cannot reach its database; its log says why`);
  print(`oakum at ${address} is serving`);
}

export async function run(address: string | undefined): Promise<void> {
  // A malformed address is a usage error, which is reported before client.yaml is read.
  if (address !== undefined) parseAddress(address);
  await withClient(configPath(), checkHealth, { address, timeoutMs: TIMEOUT_MS });
}
