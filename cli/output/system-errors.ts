import { messageOf } from "../../libs/base/errors.js";

export function isSystemCallError(error: unknown): error is NodeJS.ErrnoException {
  return error instanceof Error && "syscall" in error && Boolean(error.syscall);
}

/**
 * Node's message is like "ENOSPC: no space left on device, write". This drops the system call and path after the comma.
 */
export function describeSystemError(error: unknown): string {
  const [description = ""] = messageOf(error).split(",");
  return description;
}
