import { UsageError } from "../../../libs/base/errors.js";
import { quote, suggest } from "../../../libs/base/text.js";
import { openInstallation } from "../../../libs/server/installation/installation.js";
import { SERVICE_NAMES, type ServiceName } from "../../../libs/server/peers.js";
import { Store } from "../../../libs/store/store.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { dataDirOf, readMasterKey, validateDatabaseUrl } from "../../server/data-folder.js";
import { parseListenOptions } from "../../server/listen-options.js";
import { runServer } from "../../server/run-server.js";
import { startServices } from "../../server/services.js";
import type { ServeOptions } from "./command.js";

function parseServiceName(word: string): ServiceName {
  const name = SERVICE_NAMES.find((known) => known === word);
  if (name === undefined) throw new UsageError(`${quote(word)} is not a service; ${suggest(word, SERVICE_NAMES)}`);
  return name;
}

export async function run(serviceWord: string, options: ServeOptions): Promise<void> {
  const service = parseServiceName(serviceWord);
  const { databaseUrl } = options;
  if (!databaseUrl) throw new UsageError("serve needs --database-url or OAKUM_DATABASE_URL; `oakum up` needs neither");
  validateDatabaseUrl(databaseUrl);
  const addresses = parseListenOptions(options);
  const dataDir = dataDirOf(options);

  await runServer(async (cleanup, stop) => {
    const keyring = await readMasterKey(dataDir);
    const store = await Store.open(databaseUrl, stop);
    cleanup.add(() => store.close());
    const installation = await openInstallation(store, keyring);

    const settings = { store, installation, dataDir, ...addresses, log: createLogger() };
    return startServices([service], settings, cleanup);
  });
}
