import { createPublicKey, generateKeyPairSync } from "node:crypto";

/** A new P-256 private key, as PEM. */
export function generateKey(): string {
  return generateKeyPairSync("ec", {
    namedCurve: "P-256",
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
    publicKeyEncoding: { type: "spki", format: "pem" },
  }).privateKey;
}

/** As DER SubjectPublicKeyInfo. */
export function publicKeyOf(privateKey: string): Buffer {
  return createPublicKey(privateKey).export({ type: "spki", format: "der" });
}

export function isP256PublicKey(der: Buffer): boolean {
  try {
    return createPublicKey({ key: der, format: "der", type: "spki" }).asymmetricKeyDetails?.namedCurve === "prime256v1";
  } catch {
    return false;
  }
}
