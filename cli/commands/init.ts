import { parseAddresses } from "../../libs/base/address.js";
import { print } from "../output/terminal.js";
import { configPathIn, writeConfig } from "../sdk/config.js";
import { Cleanup } from "../server/cleanup.js";
import { openDataFolder, type StorageOptions } from "../server/data-folder.js";

export async function init(options: StorageOptions & Readonly<{ address: string }>): Promise<void> {
  parseAddresses(options.address);
  await Cleanup.around(async (cleanup) => {
    const { dataDir, installation } = await openDataFolder(options, cleanup);
    await writeConfig(dataDir, options.address);
    print(`Installation ${installation.id} is set up; clients read ${configPathIn(dataDir)}`);
  });
}
