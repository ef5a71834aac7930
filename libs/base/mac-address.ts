import { sha256 } from "./digest.js";

/** Returns a hardware address that is the same for the same seed. The `02` marks it as locally administered. */
export function macAddressFor(seed: string): string {
  const bytes = sha256(seed).slice(0, 10).match(/../g) ?? [];
  return ["02", ...bytes].join(":");
}
