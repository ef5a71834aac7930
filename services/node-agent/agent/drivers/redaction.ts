// What an agent reports is read by viewers, who may not see private files or the arguments of commands.

import type { File, HostProfileSpec, HttpProbe } from "../../../../libs/api/index.js";
import { isPrivateMode } from "../../../../libs/model/profile/file-mode.js";

const BARE_OPTION = /^(-[a-zA-Z]{1,2}|--[a-z-]+|\{\})$/;

/** Whether a file's text comes from a Secret, in whole or in part. */
export function holdsSecret({ secret, usesSecret }: File): boolean {
  return secret !== undefined || usesSecret === true;
}

/** Whether a file holds a Secret, or its mode keeps other users from reading it. */
export function isPrivate(file: File): boolean {
  return holdsSecret(file) || isPrivateMode(file.mode);
}

/** Whether the output of a user's program has to be withheld, because it may quote something private that it has read. */
export function hasPrivateText({ files, commands, debconf }: HostProfileSpec): boolean {
  const hasPassword = Object.values(debconf).some(({ type }) => type === "password");
  return (
    hasPassword || Object.values(files).some(isPrivate) || Object.values(commands).some(({ usesSecret }) => usesSecret)
  );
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
