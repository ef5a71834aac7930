// Reads what tofu prints with `-json`: one message on each line.
import { HIDDEN } from "../../../../libs/api/redaction/hide.js";
import { isObject } from "../../../../libs/base/objects.js";
import { lastLines } from "../../../../libs/base/programs.js";

export type Diagnostic = Readonly<{
  severity: string;
  summary: string;
  detail?: string;
  address?: string;
  range?: Readonly<{ filename: string; start: Readonly<{ line: number }> }>;
}>;

type ResourceChange = Readonly<{ resource: Readonly<{ addr: string }>; action: string; id_value?: string }>;

type Message = Readonly<{
  type?: string;
  "@message"?: string;
  diagnostic?: Diagnostic;
  change?: ResourceChange;
  hook?: ResourceChange;
}>;

/** `otherLines` are those that are not JSON, such as the report of a crash. */
export type Output = Readonly<{ messages: readonly Message[]; otherLines: readonly string[] }>;

const MAX_ERRORS_QUOTED = 3;
const MAX_ERROR_LENGTH = 400;
/** Hiding anything shorter would garble a message, and protect nothing. */
const MIN_SECRET_LENGTH = 4;
/** tofu reports these when a provider's process has died, or was cut off in the middle of a call. */
const PROVIDER_LOST = ["Plugin did not respond", "Plugin error", "Request cancelled"];

/** Returns undefined for text that is not a whole JSON object. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const parsed: unknown = JSON.parse(text);
    return isObject(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}

export function parseOutput(text: string): Output {
  const messages: Message[] = [];
  const otherLines: string[] = [];
  for (const line of text.split("\n")) {
    const message = parseObject(line);
    if (message) messages.push(message);
    else otherLines.push(line);
  }
  return { messages, otherLines };
}

export function errorsIn({ messages }: Output): Diagnostic[] {
  return messages.flatMap(({ diagnostic }) => (diagnostic?.severity === "error" ? [diagnostic] : []));
}

export function plannedCreates({ messages }: Output): string[] {
  const planned = messages.filter(({ type }) => type === "planned_change");
  return planned.flatMap(({ change }) => (change?.action === "create" ? [change.resource.addr] : []));
}

export function wasInterrupted({ messages }: Output): boolean {
  return messages.some((message) => message.type === "log" && message["@message"]?.includes("Interrupt received"));
}

/**
 * Returns the resources that an apply began to make and that are not in its state, each with its id if that is known.
 * A provider that reports a failure is believed, unless it was cut off: its request may then have arrived.
 */
export function findUntracked(output: Output, inState: readonly string[]): string[] {
  const wasCutOff = wasInterrupted(output) || errorsIn(output).some(({ summary }) => PROVIDER_LOST.includes(summary));
  const begun = new Map<string, string>();
  for (const { type, hook } of output.messages) {
    if (hook?.action !== "create" || inState.includes(hook.resource.addr)) continue;
    const address = hook.resource.addr;
    if (type === "apply_start") begun.set(address, address);
    if (type === "apply_complete" && hook.id_value) begun.set(address, `${address} (id ${hook.id_value})`);
    if (type === "apply_errored" && !wasCutOff) begun.delete(address);
  }
  return [...begun.values()];
}

/** tofu hides what is marked as sensitive, but a provider may quote a secret, in any of these forms. */
function formsOf(secret: string): string[] {
  const lines = secret.split("\n").map((line) => line.trim());
  const quoted = JSON.stringify(secret).slice(1, -1);
  return [secret, quoted, Buffer.from(secret).toString("base64"), ...lines];
}

export function hideSecrets(text: string, secrets: readonly string[]): string {
  const forms = secrets.flatMap(formsOf).filter((form) => form.length >= MIN_SECRET_LENGTH);
  const longestFirst = forms.sort((a, b) => b.length - a.length);
  return longestFirst.reduce((hidden, form) => hidden.replaceAll(form, HIDDEN), text);
}

function describeError({ summary, detail, address, range }: Diagnostic, secrets: readonly string[]): string {
  const place = address ?? (range && `${range.filename}:${range.start.line}`);
  const whole = [place, summary, detail].filter(Boolean).join(": ");
  // Secrets are hidden first, because one that has been cut or rewrapped would no longer be found.
  const text = hideSecrets(whole, secrets)
    .replace(/[\s\p{Cc}]+/gu, " ")
    .replace(/[. ]+$/, "");
  return text.length > MAX_ERROR_LENGTH ? `${text.slice(0, MAX_ERROR_LENGTH)}…` : text;
}

/** Returns one short line about why a command has failed. It holds none of the secrets. */
export function describeFailure(output: Output, secrets: readonly string[]): string {
  const errors = [...new Set(errorsIn(output).map((error) => describeError(error, secrets)))];
  if (errors.length === 0) return lastLines(hideSecrets(output.otherLines.join("\n"), secrets)) || "it gave no cause";
  const others = errors.length > MAX_ERRORS_QUOTED ? [`and ${errors.length - MAX_ERRORS_QUOTED} more`] : [];
  return [...errors.slice(0, MAX_ERRORS_QUOTED), ...others].join("; ");
}
