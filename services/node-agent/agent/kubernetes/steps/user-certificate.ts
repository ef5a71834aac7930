// Signs a user's client certificate with a cluster's CA, whose key may be RSA or ECDSA.
// Import this file only when there is a certificate to sign, as the ASN.1 library costs memory once it is loaded.
import { createPrivateKey, randomBytes, sign, X509Certificate } from "node:crypto";
import { AsnConvert } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";
import { extension } from "../../../../../libs/pki/certificate.js";

export type UserCertificate = Readonly<{
  user: string;
  group: string;
  /** The user's public key, as a DER SubjectPublicKeyInfo. */
  publicKey: Buffer;
  notBefore: Date;
  notAfter: Date;
}>;

/** The certificate and the private key of a cluster's CA, both as PEM. */
type ClusterCa = Readonly<{ certificate: string; key: string }>;

const COMMON_NAME = "2.5.4.3";
const ORGANIZATION = "2.5.4.10";

/** The SHA-256 signature algorithm for each type of key, by Node's name for the type. */
const SIGNATURE_ALGORITHMS: Readonly<Record<string, x509.AlgorithmIdentifier>> = {
  rsa: new x509.AlgorithmIdentifier({ algorithm: "1.2.840.113549.1.1.11", parameters: null }),
  ec: new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" }),
};

const toArrayBuffer = (buffer: Buffer): ArrayBuffer => Uint8Array.from(buffer).buffer;

function nameAttribute(type: string, utf8String: string): x509.RelativeDistinguishedName {
  const value = new x509.AttributeValue({ utf8String });
  return new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type, value })]);
}

function clientExtensions(): x509.Extensions {
  return new x509.Extensions([
    extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: false }), true),
    extension(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature), true),
    extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_clientAuth])),
  ]);
}

/** Returns the client certificate as PEM. */
export function signUserCertificate(wanted: UserCertificate, ca: ClusterCa): string {
  const issuer = new X509Certificate(ca.certificate);
  const key = createPrivateKey(ca.key);
  const signatureAlgorithm = SIGNATURE_ALGORITHMS[key.asymmetricKeyType ?? ""];
  if (signatureAlgorithm === undefined) throw new Error("the cluster's CA has a key that is neither RSA nor ECDSA");
  if (!issuer.checkPrivateKey(key)) throw new Error("ca.key is not the key of the first certificate in ca.crt");

  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    // The first byte keeps the number positive and its encoding minimal.
    serialNumber: toArrayBuffer(Buffer.concat([Buffer.of(1), randomBytes(15)])),
    signature: signatureAlgorithm,
    // A verifier finds the issuer by the bytes of its name, so the name is copied with its string types.
    issuer: AsnConvert.parse(issuer.raw, x509.Certificate).tbsCertificate.subject,
    validity: new x509.Validity({ notBefore: wanted.notBefore, notAfter: wanted.notAfter }),
    subject: new x509.Name([nameAttribute(ORGANIZATION, wanted.group), nameAttribute(COMMON_NAME, wanted.user)]),
    subjectPublicKeyInfo: AsnConvert.parse(wanted.publicKey, x509.SubjectPublicKeyInfo),
    extensions: clientExtensions(),
  });
  const signatureValue = toArrayBuffer(sign("sha256", Buffer.from(AsnConvert.serialize(tbsCertificate)), key));
  const certificate = new x509.Certificate({ tbsCertificate, signatureAlgorithm, signatureValue });
  return new X509Certificate(Buffer.from(AsnConvert.serialize(certificate))).toString();
}
