import { parseAddresses } from "../../../libs/base/address.js";
import { print } from "../../output/terminal.js";
import { configPathIn, writeConfig } from "../../sdk/config.js";
import { Cleanup } from "../../server/cleanup.js";
import { openDataFolder } from "../../server/data-folder.js";
import type { InitOptions } from "./command.js";

export async function run(options: InitOptions): Promise<void> {
  // A malformed address is refused before anything is created.
  parseAddresses(options.address);

  await Cleanup.around(async (cleanup) => {
    const { dataDir, installation } = await openDataFolder(options, cleanup);
    await writeConfig(dataDir, options.address);
    print(`Installation ${installation.id} is set up; clients read ${configPathIn(dataDir)}`);
  });
}
