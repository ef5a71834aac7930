import { buildAgentPackage } from "../../libs/agent-package/build.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";
import { print } from "../output/terminal.js";

export async function agentPackage(
  file: string,
  { node = process.execPath }: Readonly<{ node?: string }>,
): Promise<void> {
  const format = (["deb", "rpm"] as const).find((ending) => file.endsWith(`.${ending}`));
  if (format === undefined)
    throw new UsageError(`${quote(file)} ends in neither .deb nor .rpm; the ending picks the format`);
  await buildAgentPackage(format, node, file);
  print(file);
}
