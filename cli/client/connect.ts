import { SystemServiceService } from "../../libs/api/index.js";
import { Connection } from "../../libs/rpc/client.js";
import { startTelemetry } from "../../libs/telemetry/sdk.js";
import { inSpan } from "../../libs/telemetry/spans.js";
import { configPath, readConfig } from "../sdk/config.js";
import type { Api } from "./resources.js";
export type ProjectOptions = Readonly<{ project: string }>;

export async function withConnection<T>(
  path: string,
  work: (api: Api, connection: Connection) => Promise<T>,
): Promise<T> {
  const { address, credentials } = await readConfig(path);
  const connection = new Connection(address, credentials);
  return work(connection.stub(SystemServiceService), connection).finally(() => connection.close());
}

/** Runs a command against the configured installation, as one trace. */
export async function withApi<T>(command: string, work: (api: Api, connection: Connection) => Promise<T>): Promise<T> {
  const flush = await startTelemetry("oakum-cli");
  return inSpan(`oakum ${command}`, {}, () => withConnection(configPath(), work)).finally(flush);
}
