import type { OptionsOf } from "../../program/define.js";
import { addExamples } from "../../program/examples.js";
import { packageCommand } from "../../program/options.js";

export const serverPackageCommand = packageCommand("server-package")
  .description("build a package of the server and Node, which runs oakum as a service of systemd")
  .option("--allow-unsupported-node", "accept a Node that is past its end of life");

addExamples(serverPackageCommand, {
  "Build a Debian package": "oakum server-package oakum-server.deb",
  "Build an rpm with another Node": "oakum server-package oakum-server.rpm --node node-v24.16.0-linux-x64/bin/node",
});

export type ServerPackageOptions = OptionsOf<typeof serverPackageCommand>;
