import { buildAgentPackage } from "../../../libs/agent-package/build.js";
import { UsageError } from "../../../libs/base/errors.js";
import { quote } from "../../../libs/base/text.js";
import { print } from "../../output/terminal.js";
import type { AgentPackageOptions } from "./command.js";

const PACKAGE_FORMATS = ["deb", "rpm"] as const;

export async function run(file: string, { node = process.execPath }: AgentPackageOptions): Promise<void> {
  const format = PACKAGE_FORMATS.find((extension) => file.endsWith(`.${extension}`));
  if (format === undefined) {
    throw new UsageError(`${quote(file)} ends in neither .deb nor .rpm; the ending picks the format`);
  }

  await buildAgentPackage(format, node, file);
  print(file);
}
