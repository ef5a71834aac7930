import "reflect-metadata";
import { createPrivateKey, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { BACKDATE_MS, type Credentials, type Identity, identityUri, issuerOf, SERVER_NAME } from "./identity.js";
import { generateKey, publicKeyOf } from "./keys.js";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;
const CA_LIFETIME_MS = 3_650 * DAY_MS;

type Subject = Readonly<{ name: string; publicKey: Buffer; notAfter: Date; extensions: x509.Extension[] }>;

async function sign(subject: Subject, issuer: string, issuerKey: string): Promise<string> {
  const pkcs8 = createPrivateKey(issuerKey).export({ type: "pkcs8", format: "der" });
  const publicKey = new x509.PublicKey(new Uint8Array(subject.publicKey));
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    subject: subject.name,
    issuer,
    notBefore: new Date(Date.now() - BACKDATE_MS),
    notAfter: subject.notAfter,
    publicKey,
    signingKey: await webcrypto.subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...subject.extensions,
      await x509.SubjectKeyIdentifierExtension.create(publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(new x509.PublicKey(new Uint8Array(publicKeyOf(issuerKey)))),
    ],
  });
  return `${certificate.toString("pem")}\n`;
}

/** An installation's certificate authority. */
export class Authority {
  readonly certificate: string;
  readonly name: string;
  readonly expiresAt: Date;
  readonly #key: string;

  constructor(certificate: string, key: string) {
    this.certificate = certificate;
    this.name = issuerOf(certificate);
    this.expiresAt = new x509.X509Certificate(certificate).notAfter;
    this.#key = key;
  }

  static async generate(installationId: string): Promise<{ certificate: string; key: string }> {
    const key = generateKey();
    const name = `CN=oakum ${installationId} ${randomBytes(4).toString("hex")}`;
    const extensions = [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
    ];
    const notAfter = new Date(Date.now() + CA_LIFETIME_MS);
    return { key, certificate: await sign({ name, publicKey: publicKeyOf(key), notAfter, extensions }, name, key) };
  }

  /** Only a service's certificate can serve, so no user or agent can pose as one. None outlasts the CA. */
  certify(
    identity: Identity,
    publicKey: Buffer,
    {
      hostNames = [],
      lifetimeMs = CA_LIFETIME_MS,
    }: Readonly<{ hostNames?: readonly string[]; lifetimeMs?: number }> = {},
  ): Promise<string> {
    const ca = new x509.X509Certificate(this.certificate);
    const serves = identity.type === "service";
    const names = serves ? [...new Set([SERVER_NAME, "localhost", "127.0.0.1", "::1", ...hostNames])] : [];
    const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
    const extensions = [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension(serves ? [clientAuth, serverAuth] : [clientAuth]),
      new x509.SubjectAlternativeNameExtension([
        { type: "url", value: identityUri(identity) },
        ...names.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value })),
      ]),
    ];
    const notAfter = new Date(Math.min(Date.now() + lifetimeMs, ca.notAfter.getTime()));
    return sign({ name: `CN=${identity.name}`, publicKey, notAfter, extensions }, ca.subject, this.#key);
  }

  async issue(identity: Identity, hostNames: readonly string[] = []): Promise<Credentials> {
    const key = generateKey();
    return { ca: this.certificate, key, certificate: await this.certify(identity, publicKeyOf(key), { hostNames }) };
  }
}
