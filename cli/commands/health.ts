import { HealthCheckResponse_ServingStatus, HealthService } from "../../libs/api/generated/grpc/health/v1/health.js";
import { parseAddress } from "../../libs/base/address.js";
import { Connection } from "../../libs/rpc/client.js";
import { print } from "../output/terminal.js";
import { configPath, readConfig } from "../sdk/config.js";

export async function health(given: string | undefined): Promise<void> {
  if (given !== undefined) parseAddress(given);
  const { address, credentials } = await readConfig(configPath());
  const connection = new Connection(given ?? address, credentials);
  connection.deadlineMs = 5_000;
  const { status } = await connection
    .stub(HealthService)
    .check({ service: "" })
    .finally(() => connection.close());
  if (status !== HealthCheckResponse_ServingStatus.SERVING)
    throw new Error(`oakum at ${connection.address} cannot reach its database; its log says why`);
  print(`oakum at ${connection.address} is serving`);
}
