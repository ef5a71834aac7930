// What an agent reports is read by viewers, who may not see private files or the arguments of commands.
import type { File, HttpProbe } from "../../../../libs/api/index.js";

const READABLE_BY_OTHERS = 0o004;
const BARE_OPTION = /^(-[a-zA-Z]{1,2}|--[a-z-]+|\{\})$/;

export function isPrivate({ secret, mode }: File): boolean {
  return secret !== undefined || (mode !== "" && (Number.parseInt(mode, 8) & READABLE_BY_OTHERS) === 0);
}

/** Without the query, which may hold a token. */
export function describeRequest({ path, port }: HttpProbe): string {
  return `GET ${path.replace(/\?.*/, "")} on port ${port}`;
}

/** The program and its options, up to the first argument that could be a password. */
export function describeCommand([program = "", ...args]: readonly string[]): string {
  const end = args.findIndex((argument) => !BARE_OPTION.test(argument));
  return [program, ...(end < 0 ? args : [...args.slice(0, end), "…"])].join(" ");
}
