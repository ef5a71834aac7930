import { X509Certificate } from "node:crypto";
import { sha256 } from "../base/digest.js";

/** `caPin` lets an agent recognise the hub before it trusts anything that the hub says. */
export type JoinTokenParts = Readonly<{ project: string; id: string; secret: string; caPin: string }>;

const JOIN_TOKEN = /^oakum1\.([a-z0-9-]{1,63})\.([a-z0-9-]{1,63})\.([\w-]{20,100})\.([0-9a-f]{64})$/;

/** Returns the SHA-256 of the certificate's public key. */
export function pinOf(certificate: string | X509Certificate): string {
  const { publicKey } = typeof certificate === "string" ? new X509Certificate(certificate) : certificate;
  return sha256(publicKey.export({ type: "spki", format: "der" }));
}

export function formatJoinToken({ project, id, secret, caPin }: JoinTokenParts): string {
  return ["oakum1", project, id, secret, caPin].join(".");
}

export function parseJoinToken(text: string): JoinTokenParts | undefined {
  const [, project, id, secret, caPin] = JOIN_TOKEN.exec(text.trim()) ?? [];
  return project && id && secret && caPin ? { project, id, secret, caPin } : undefined;
}
