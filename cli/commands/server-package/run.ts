import { describeEndOfLife } from "../../../libs/agent-package/node-support.js";
import { inspectNode } from "../../../libs/agent-package/portable-node.js";
import { packageFormatOf } from "../../../libs/agent-package/system-package.js";
import { UsageError } from "../../../libs/base/errors.js";
import { buildServerPackage } from "../../../libs/server-package/build.js";
import { print } from "../../output/terminal.js";
import type { ServerPackageOptions } from "./command.js";

export async function run(file: string, options: ServerPackageOptions): Promise<void> {
  const { node = process.execPath, allowUnsupportedNode } = options;
  const format = packageFormatOf(file);

  const { version } = await inspectNode(node);
  const endOfLife = describeEndOfLife(version, Date.now());
  if (endOfLife && !allowUnsupportedNode) {
    throw new UsageError(
      `${endOfLife}, and the server would hand it on to every host; ` +
        "unpack a current LTS release from nodejs.org, and name its bin/node with --node",
    );
  }

  await buildServerPackage(format, node, file);
  print(file);
}
