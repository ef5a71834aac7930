import { ProviderError } from "../backend.js";

/** An error that LXD itself has reported. */
export class LxdError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(`LXD says: ${message}`);
    this.code = code;
  }
}

/** How LXD words a lack of disk space or of quota. */
const OUT_OF_ROOM = /no space left|quota|reached maximum/i;
/** How LXD words a request for an image, a pool, a device or a setting that it does not have. Its codes do not tell. */
const BAD_REQUEST =
  /not found|couldn't be found|doesn't exist|image not provided|validation failed|unknown configuration key/i;

/** Throws the error of a call that makes something, in the form that tells whether and where to try again. */
export function throwCreateError(error: unknown): never {
  if (!(error instanceof LxdError)) throw error;
  if (OUT_OF_ROOM.test(error.message)) throw new ProviderError("InsufficientResources", error.message);
  if (BAD_REQUEST.test(error.message)) throw new ProviderError("InvalidConfiguration", error.message);
  throw error;
}
