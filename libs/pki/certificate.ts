// X.509 for P-256 keys. The library's higher layer parses all that it builds several times, at ten times the cost.
import { createHash, type KeyObject, randomBytes, sign } from "node:crypto";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

export type Issuer = Readonly<{ name: string; key: KeyObject; publicKey: Buffer }>;
export type Subject = Readonly<{
  name: string;
  /** As DER SubjectPublicKeyInfo. */
  publicKey: Buffer;
  notBefore: Date;
  notAfter: Date;
  extensions: readonly x509.Extension[];
}>;

const COMMON_NAME = "2.5.4.3";
const ECDSA_WITH_SHA256 = new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" });
const POINT_BYTES = 65;

const bytesOf = (buffer: Buffer): ArrayBuffer => Uint8Array.from(buffer).buffer;
const keyIdOf = (publicKey: Buffer): Buffer => createHash("sha1").update(publicKey.subarray(-POINT_BYTES)).digest();

function nameOf(printableString: string): x509.Name {
  const value = new x509.AttributeValue({ printableString });
  return new x509.Name([
    new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type: COMMON_NAME, value })]),
  ]);
}

export function extension(extnID: string, value: object, critical = false): x509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

/** As PEM. */
export function signCertificate({ name, publicKey, notBefore, notAfter, extensions }: Subject, issuer: Issuer): string {
  const keyIdentifier = new x509.KeyIdentifier(keyIdOf(issuer.publicKey));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    serialNumber: bytesOf(Buffer.concat([Buffer.of(1), randomBytes(15)])),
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
  const signatureValue = bytesOf(sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), issuer.key));
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm: ECDSA_WITH_SHA256, signatureValue });
  const lines = Buffer.from(AsnConvert.serialize(certificate))
    .toString("base64")
    .replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}
