// Checks the addresses, certificates and host keys of the servers that oakum calls.
import { X509Certificate } from "node:crypto";
import { parseAddress } from "../../base/address.js";
import { messageOf } from "../../base/errors.js";
import type { Field } from "../manifest/field.js";
import { isWholeKey } from "./users.js";

export function checkServerAddress(address: string, field: Field): void {
  try {
    if (parseAddress(address).port === 0 || /^[:-]/.test(address)) field.report("needs a host and a port");
  } catch (error) {
    field.report(messageOf(error));
  }
}

export function checkCertificate(pem: string, field: Field): void {
  try {
    new X509Certificate(pem);
  } catch {
    field.report("is not a certificate in PEM");
  }
}

/** Returns an SSH host key without its comment, and without the host's name that ssh-keyscan prints before it. */
export function admitHostKey(given: string, field: Field): string {
  const key = /(?:^|\s)((?:ssh|ecdsa)-[\w-]+ [A-Za-z0-9+/]+=*)(?:\s|$)/.exec(given)?.[1] ?? "";
  if (!isWholeKey(key)) field.report("must be the host's public key, as in its /etc/ssh/ssh_host_ed25519_key.pub");
  return key;
}

export function checkImageServer(url: string, field: Field): void {
  if (url !== "" && !(url.startsWith("https://") && URL.canParse(url))) field.report("must be an https URL");
}
