// What an agent reports is read by viewers, who may not see private files or the arguments of commands.
import type { File, HttpProbe } from "../../../../libs/api/index.js";

const READABLE_BY_OTHERS = 0o004;
const BARE_OPTION = /^(-[a-zA-Z]{1,2}|--[a-z-]+|\{\})$/;

/** Whether a file's text comes from a Secret, or its mode keeps other users from reading it. */
export function isPrivate({ secret, mode }: File): boolean {
  return secret !== undefined || (mode !== "" && (Number.parseInt(mode, 8) & READABLE_BY_OTHERS) === 0);
}

/** Describes a probe's request without its query, which may hold a token. */
export function describeRequest({ path, port }: HttpProbe): string {
  return `GET ${path.replace(/\?.*/, "")} on port ${port}`;
}

/** Returns the program and its options, up to the first argument that could be a password. */
export function describeCommand([program = "", ...args]: readonly string[]): string {
  const end = args.findIndex((argument) => !BARE_OPTION.test(argument));
  const shown = end < 0 ? args : [...args.slice(0, end), "…"];
  return [program, ...shown].join(" ");
}
