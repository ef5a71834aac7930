import { type Client, type ClientSettings, createClient } from "./client.js";
import { configPath, readConfig } from "./config.js";

export type ConnectOptions = Readonly<{
  /** The path of a client.yaml. Defaults to `OAKUM_CONFIG`, and then to the file in the default data folder. */
  config?: string | undefined;
  /** The server's address as `HOST:PORT`, instead of the address in the file. */
  address?: string | undefined;
  /** PEM text, instead of the credentials that the file names. If `address` is given too, no file is read. */
  credentials?: Readonly<{ ca: string; certificate: string; key: string }> | undefined;
  /** The time limit for each call that has a single response. Defaults to two minutes. */
  timeoutMs?: number | undefined;
}>;

async function resolveSettings({ config, address, credentials, timeoutMs }: ConnectOptions): Promise<ClientSettings> {
  if (address && credentials) return { address, credentials, timeoutMs };

  const file = await readConfig(config ?? configPath());
  return { address: address ?? file.address, credentials: credentials ?? file.credentials, timeoutMs };
}

/** Connects to oakum, and fails with `UNAVAILABLE` unless the server answers now. Watches survive later outages. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { system, topology, provisioner, nodeAgent, close, isServing } = createClient(await resolveSettings(options));
  try {
    // Watches retry for ever, so a wrong address or CA has to be reported here. Any answer is good enough.
    await isServing();
  } catch (error) {
    close();
    throw error;
  }
  return { system, topology, provisioner, nodeAgent, close };
}
