import { UsageError } from "../../libs/base/errors.js";
import { quote, suggest } from "../../libs/base/text.js";
import { untilAborted } from "../../libs/base/waiting.js";
import { openInstallation } from "../../libs/server/installation/installation.js";
import { SERVICE_NAMES } from "../../libs/server/peers.js";
import { Store } from "../../libs/store/store.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { print } from "../output/terminal.js";
import { Cleanup, stopSignal } from "../server/cleanup.js";
import { checkedDatabaseUrl, dataDirOf, readMasterKey, type StorageOptions } from "../server/data-folder.js";
import { addressesOf, type ListenOptions, startServices } from "../server/services.js";

export async function serve(word: string, options: StorageOptions & ListenOptions): Promise<void> {
  const name = SERVICE_NAMES.find((known) => known === word);
  if (name === undefined) throw new UsageError(`${quote(word)} is not a service; ${suggest(word, SERVICE_NAMES)}`);
  if (!options.databaseUrl)
    throw new UsageError("serve needs --database-url or OAKUM_DATABASE_URL; `oakum up` needs neither");
  const url = checkedDatabaseUrl(options.databaseUrl);
  const addresses = addressesOf(options);
  const dataDir = dataDirOf(options);
  const stop = stopSignal();

  await Cleanup.around(async (cleanup) => {
    const keyring = await readMasterKey(dataDir);
    const store = await Store.open(url, stop);
    cleanup.add(() => store.close());
    const installation = await openInstallation(store, keyring);
    const address = await startServices(
      [name],
      { store, installation, dataDir, ...addresses, log: createLogger() },
      cleanup,
    );
    print(`oakum is ready on ${address}`);
    await untilAborted(stop);
  });
}
