import { createInterface } from "node:readline/promises";
import { UsageError } from "../../libs/base/errors.js";
import { printable } from "../../libs/base/escape.js";

/** Returns true if there is a terminal on which the user can be asked a question. */
export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Asks a yes-or-no question. Anything but a yes counts as a no, including the end of input. */
export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const endOfInput = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const typed = terminal.question(`${printable(question)} [y/N] `).catch(() => "");

  const answer = await Promise.race([typed, endOfInput]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Throws unless the user agrees. `pastTense`, such as "deleted", completes the error's "nothing was …". */
export async function requireConsent(question: string, pastTense: string): Promise<void> {
  if (!canAsk()) throw new UsageError(`nothing was ${pastTense}, as there is no terminal to ask on; pass --yes`);
  if (!(await confirm(question))) throw new Error(`nothing was ${pastTense}`);
}
