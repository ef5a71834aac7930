/** Returns the message of whatever was thrown. */
export function messageOf(error: unknown): string {
  // Node reports a refused connection to a name with two addresses as an AggregateError with no message.
  if (error instanceof AggregateError && error.message === "") return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** Returns the code that the system or Postgres gave an error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** Bad usage or invalid input, found before anything was changed. */
export class UsageError extends Error {}
