import { Wait } from "../../libs/api/index.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { kindArgument } from "../client/resources.js";
import { age } from "../output/columns.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print } from "../output/terminal.js";

export async function why(
  word: string,
  name: string,
  { project, output }: ProjectOptions & OutputOptions,
): Promise<void> {
  const kind = kindArgument(word);
  const answer = await withApi("why", (api) => api.why({ kind: kind.name, get: { project, name } }));
  if (output) return printData(printMessage("oakum.system.v1.WhyResponse", answer), output);
  if (answer.items.length === 0) print(`${kind.name} ${name} waits for nothing.`);
  for (const { depth, wait: { subject, reason, message, release, since } = Wait.create() } of answer.items) {
    const indent = "   ".repeat(depth);
    print(
      `${depth > 0 ? `${indent.slice(3)}└─ ` : ""}${subject?.kind} ${subject?.name}: ${reason}${since ? ` for ${age(since)}` : ""}: ${message}`,
    );
    if (release) print(`${indent}   to release it: ${release}`);
  }
}
