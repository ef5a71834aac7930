import type { Keyring } from "./keyring.js";

/** The entries of a Secret, in the clear. */
export type SecretData = Readonly<Record<string, string>>;
type SecretName = Readonly<{ project: string; name: string }>;

const sealingName = ({ project, name }: SecretName): string => `Secret ${project}/${name}`;

export function sealSecretData(keyring: Keyring, secret: SecretName, data: SecretData): Buffer {
  return keyring.seal(sealingName(secret), JSON.stringify(data));
}

export function unsealSecretData(keyring: Keyring, secret: SecretName, sealed: Buffer): SecretData {
  return JSON.parse(keyring.unseal(sealingName(secret), sealed)) as SecretData;
}
