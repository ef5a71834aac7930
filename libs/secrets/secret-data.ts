import type { Keyring } from "./keyring.js";

export type SecretData = Readonly<Record<string, string>>;
type SecretName = Readonly<{ project: string; name: string }>;

const sealingName = ({ project, name }: SecretName): string => `Secret ${project}/${name}`;

export function sealSecretData(key: Keyring, secret: SecretName, data: SecretData): Buffer {
  return key.seal(sealingName(secret), JSON.stringify(data));
}

export function unsealSecretData(key: Keyring, secret: SecretName, sealed: Buffer): SecretData {
  return JSON.parse(key.unseal(sealingName(secret), sealed)) as SecretData;
}
