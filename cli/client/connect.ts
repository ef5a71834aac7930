import { startTelemetry } from "../../libs/telemetry/sdk.js";
import { inSpan } from "../../libs/telemetry/spans.js";
import { type ClientSettings, createClient, type InternalClient } from "../sdk/client.js";
import { configPath, readConfig } from "../sdk/config.js";

/** Runs `work` with a client for the installation that a client.yaml names, and closes the client afterwards. */
export async function withClient<T>(
  configFile: string,
  work: (client: InternalClient) => Promise<T>,
  overrides: Partial<ClientSettings> = {},
): Promise<T> {
  const config = await readConfig(configFile);
  const client = createClient({
    address: overrides.address ?? config.address,
    credentials: config.credentials,
    timeoutMs: overrides.timeoutMs,
  });
  try {
    return await work(client);
  } finally {
    client.close();
  }
}

/** Runs a command's calls against the configured installation, as one trace that is named after the command. */
export async function withServer<T>(commandName: string, work: (client: InternalClient) => Promise<T>): Promise<T> {
  const flushTelemetry = await startTelemetry("oakum-cli");
  return inSpan(`oakum ${commandName}`, {}, () => withClient(configPath(), work)).finally(flushTelemetry);
}
