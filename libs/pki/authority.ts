import { createPrivateKey, randomBytes, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/asn1-x509";
import { extension, type Issuer, signCertificate } from "./certificate.js";
import { BACKDATE_MS, type Credentials, type Identity, identityUri, issuerOf, SERVER_NAME } from "./identity.js";
import { pinOf } from "./join-token.js";
import { generateKey, publicKeyOf } from "./keys.js";

const CA_LIFETIME_MS = 3_650 * 86_400_000;

function constraintExtensions(
  constraints: Partial<x509.BasicConstraints>,
  usage: x509.KeyUsageFlags,
): x509.Extension[] {
  return [
    extension(x509.id_ce_basicConstraints, new x509.BasicConstraints(constraints), true),
    extension(x509.id_ce_keyUsage, new x509.KeyUsage(usage), true),
  ];
}

function leafExtensions(purposes: string[]): x509.Extension[] {
  return [
    ...constraintExtensions({ cA: false }, x509.KeyUsageFlags.digitalSignature),
    extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage(purposes)),
  ];
}

const CLIENT_EXTENSIONS = leafExtensions([x509.id_kp_clientAuth]);
const SERVER_EXTENSIONS = leafExtensions([x509.id_kp_clientAuth, x509.id_kp_serverAuth]);

function alternativeNames(identity: Identity, hostNames: readonly string[]): x509.Extension {
  const names = new x509.SubjectAlternativeName([
    new x509.GeneralName({ uniformResourceIdentifier: identityUri(identity) }),
    ...hostNames.map((host) => new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host })),
  ]);
  return extension(x509.id_ce_subjectAltName, names);
}

/** Only a service's certificate is good for a server, so that no user or agent can pose as a service. */
function extensionsFor(identity: Identity, hostNames: readonly string[]): x509.Extension[] {
  if (identity.type !== "service") return [...CLIENT_EXTENSIONS, alternativeNames(identity, [])];
  const allHostNames = new Set([SERVER_NAME, "localhost", "127.0.0.1", "::1", ...hostNames]);
  return [...SERVER_EXTENSIONS, alternativeNames(identity, [...allHostNames])];
}

function issuerFrom(name: string, key: string): Issuer {
  return { name, key: createPrivateKey(key), publicKey: publicKeyOf(key) };
}

function backdatedNow(): Date {
  return new Date(Date.now() - BACKDATE_MS);
}

type CertifyOptions = Readonly<{
  /** More names and addresses under which a service is reached. */
  hostNames?: readonly string[];
  lifetimeMs?: number;
}>;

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

  /** Makes the self-signed certificate and the private key of a new CA, both as PEM. */
  static generate(installationId: string): { certificate: string; key: string } {
    const key = generateKey();
    const issuer = issuerFrom(`oakum ${installationId} ${randomBytes(4).toString("hex")}`, key);
    const subject = {
      name: issuer.name,
      publicKey: issuer.publicKey,
      notBefore: backdatedNow(),
      notAfter: new Date(Date.now() + CA_LIFETIME_MS),
      extensions: constraintExtensions({ cA: true, pathLenConstraint: 0 }, x509.KeyUsageFlags.keyCertSign),
    };
    return { key, certificate: signCertificate(subject, issuer) };
  }

  /** Signs a certificate for a public key, and returns it as PEM. No certificate outlasts the CA. */
  certify(identity: Identity, publicKey: Buffer, options: CertifyOptions = {}): string {
    const { hostNames = [], lifetimeMs = CA_LIFETIME_MS } = options;
    const subject = {
      name: identity.name,
      publicKey,
      notBefore: backdatedNow(),
      notAfter: new Date(Math.min(Date.now() + lifetimeMs, this.expiresAt.getTime())),
      extensions: extensionsFor(identity, hostNames),
    };
    return signCertificate(subject, this.#issuer);
  }

  /** Makes a new private key, and a certificate for it. */
  issue(identity: Identity, hostNames: readonly string[] = []): Credentials {
    const key = generateKey();
    return { ca: this.certificate, key, certificate: this.certify(identity, publicKeyOf(key), { hostNames }) };
  }
}
