// Builds X.509 certificates for P-256 keys. It uses the library's ASN.1 layer, because the higher layer parses all that
// it builds several times, at ten times the cost.
import { createHash, type KeyObject, randomBytes, sign } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

export type Issuer = Readonly<{ name: string; key: KeyObject; publicKey: Buffer }>;
export type CertificateSubject = Readonly<{
  name: string;
  /** The key as a DER SubjectPublicKeyInfo. */
  publicKey: Buffer;
  notBefore: Date;
  notAfter: Date;
  extensions: readonly x509.Extension[];
}>;

const COMMON_NAME = "2.5.4.3";
const ECDSA_WITH_SHA256 = new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" });
/** A P-256 SubjectPublicKeyInfo ends with the key itself, which is a point of this length. */
const POINT_BYTES = 65;

function toArrayBuffer(buffer: Buffer): ArrayBuffer {
  return Uint8Array.from(buffer).buffer;
}

function keyIdOf(publicKey: Buffer): Buffer {
  return createHash("sha1").update(publicKey.subarray(-POINT_BYTES)).digest();
}

/** The leading 1 keeps the number positive, and its length fixed. */
function randomSerialNumber(): ArrayBuffer {
  return toArrayBuffer(Buffer.concat([Buffer.of(1), randomBytes(15)]));
}

function toPem(certificate: x509.Certificate): string {
  const base64 = Buffer.from(AsnConvert.serialize(certificate)).toString("base64");
  const lines = base64.replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

function nameOf(printableString: string): x509.Name {
  const value = new x509.AttributeValue({ printableString });
  return new x509.Name([
    new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]),
  ]);
}

export function extension(extnID: string, value: object, critical = false): x509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

/** Builds a certificate, signs it with the issuer's key, and returns it as PEM. */
export function signCertificate(
  { name, publicKey, notBefore, notAfter, extensions }: CertificateSubject,
  issuer: Issuer,
): string {
  const keyIdentifier = new x509.KeyIdentifier(keyIdOf(issuer.publicKey));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    serialNumber: randomSerialNumber(),
    signature: ECDSA_WITH_SHA256,
    issuer: nameOf(issuer.name),
    validity: new x509.Validity({ notBefore, notAfter }),
    subject: nameOf(name),
    subjectPublicKeyInfo: AsnConvert.parse(publicKey, x509.SubjectPublicKeyInfo),
    extensions: new x509.Extensions([
      ...extensions,
      extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(keyIdOf(publicKey))),
      extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
    ]),
  });

  const signedBytes = Buffer.from(AsnConvert.serialize(tbsCertificate));
  const signatureValue = toArrayBuffer(sign("sha256", signedBytes, issuer.key));
  return toPem(new x509.Certificate({ tbsCertificate, signatureAlgorithm: ECDSA_WITH_SHA256, signatureValue }));
}
