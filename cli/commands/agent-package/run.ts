import { buildAgentPackage } from "../../../libs/agent-package/build.js";
import { describeEndOfLife } from "../../../libs/agent-package/node-support.js";
import { inspectNode } from "../../../libs/agent-package/portable-node.js";
import { packageFormatOf } from "../../../libs/agent-package/system-package.js";
import { print, warn } from "../../output/terminal.js";
import type { AgentPackageOptions } from "./command.js";

export async function run(file: string, { node = process.execPath }: AgentPackageOptions): Promise<void> {
  const format = packageFormatOf(file);

  // This is no error, because a hub that still runs on such a Node must be able to enrol hosts.
  const { version } = await inspectNode(node);
  const endOfLife = describeEndOfLife(version, Date.now());
  if (endOfLife) warn([`${endOfLife}; name the bin/node of a current LTS release with --node`]);

  await buildAgentPackage(format, node, file);
  print(file);
}
