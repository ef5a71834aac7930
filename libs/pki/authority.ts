import { createPrivateKey, randomBytes, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/asn1-x509";
import { extension, type Issuer, signCertificate } from "./certificate.js";
import { BACKDATE_MS, type Credentials, type Identity, identityUri, issuerOf, SERVER_NAME } from "./identity.js";
import { pinOf } from "./join-token.js";
import { generateKey, publicKeyOf } from "./keys.js";

const CA_LIFETIME_MS = 3_650 * 86_400_000;

const limits = (constraints: Partial<x509.BasicConstraints>, usage: x509.KeyUsageFlags): x509.Extension[] => [
  extension(x509.id_ce_basicConstraints, new x509.BasicConstraints(constraints), true),
  extension(x509.id_ce_keyUsage, new x509.KeyUsage(usage), true),
];
const leafFor = (...purposes: string[]): x509.Extension[] => [
  ...limits({ cA: false }, x509.KeyUsageFlags.digitalSignature),
  extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage(purposes)),
];
const CLIENT = leafFor(x509.id_kp_clientAuth);
const SERVER = leafFor(x509.id_kp_clientAuth, x509.id_kp_serverAuth);

const issuerFrom = (name: string, key: string): Issuer => ({
  name,
  key: createPrivateKey(key),
  publicKey: publicKeyOf(key),
});
const backdated = (): Date => new Date(Date.now() - BACKDATE_MS);

/** An installation's certificate authority. */
export class Authority {
  readonly certificate: string;
  readonly name: string;
  readonly pin: string;
  readonly expiresAt: Date;
  readonly #issuer: Issuer;

  constructor(certificate: string, key: string) {
    this.certificate = certificate;
    this.name = issuerOf(certificate);
    this.pin = pinOf(certificate);
    this.expiresAt = new Date(new X509Certificate(certificate).validTo);
    this.#issuer = issuerFrom(this.name, key);
  }

  static generate(installationId: string): { certificate: string; key: string } {
    const key = generateKey();
    const issuer = issuerFrom(`oakum ${installationId} ${randomBytes(4).toString("hex")}`, key);
    const extensions = limits({ cA: true, pathLenConstraint: 0 }, x509.KeyUsageFlags.keyCertSign);
    const validity = { notBefore: backdated(), notAfter: new Date(Date.now() + CA_LIFETIME_MS) };
    return { key, certificate: signCertificate({ ...issuer, ...validity, extensions }, issuer) };
  }

  /** Only a service's certificate can serve, so no user or agent can pose as one. None outlasts the CA. */
  certify(
    identity: Identity,
    publicKey: Buffer,
    {
      hostNames = [],
      lifetimeMs = CA_LIFETIME_MS,
    }: Readonly<{ hostNames?: readonly string[]; lifetimeMs?: number }> = {},
  ): string {
    const serves = identity.type === "service";
    const hosts = serves ? [...new Set([SERVER_NAME, "localhost", "127.0.0.1", "::1", ...hostNames])] : [];
    const names = new x509.SubjectAlternativeName([
      new x509.GeneralName({ uniformResourceIdentifier: identityUri(identity) }),
      ...hosts.map((host) => new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host })),
    ]);
    const extensions = [...(serves ? SERVER : CLIENT), extension(x509.id_ce_subjectAltName, names)];
    const notAfter = new Date(Math.min(Date.now() + lifetimeMs, this.expiresAt.getTime()));
    return signCertificate(
      { name: identity.name, publicKey, notBefore: backdated(), notAfter, extensions },
      this.#issuer,
    );
  }

  issue(identity: Identity, hostNames: readonly string[] = []): Credentials {
    const key = generateKey();
    return { ca: this.certificate, key, certificate: this.certify(identity, publicKeyOf(key), { hostNames }) };
  }
}
