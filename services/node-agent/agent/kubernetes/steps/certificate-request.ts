// Reads a PKCS #10 request of the one shape that kubelets make. Any other shape is refused, so that the signer cannot
// find a name in a request that was not seen here.
// Import this file only when there is a request to read, as the ASN.1 library costs memory once it is loaded.
import { isIP } from "node:net";
import { CertificationRequest } from "@peculiar/asn1-csr";
import { AsnConvert } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";
import ipaddr from "ipaddr.js";

export type CertificateRequest = Readonly<{
  commonName: string;
  organization: string;
  dnsNames: string[];
  addresses: string[];
}>;

const PEM = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----\s*$/;
const COMMON_NAME = "2.5.4.3";
const ORGANIZATION = "2.5.4.10";
const EXTENSION_REQUEST = "1.2.840.113549.1.9.14";
const MALFORMED = "it is not a well-formed certificate request";

/**
 * The library accepts looser encodings than DER, and skips bytes that its schema has no place for. The value is
 * therefore encoded again and compared with the input, which proves that nothing was skipped.
 */
function parseExactly<T extends object>(der: Uint8Array, schema: new () => T): T {
  try {
    const value = AsnConvert.parse(der, schema);
    if (Buffer.from(AsnConvert.serialize(value)).equals(der)) return value;
  } catch (cause) {
    throw new Error(MALFORMED, { cause });
  }
  throw new Error(MALFORMED);
}

function parseText({ utf8String, printableString }: x509.AttributeValue): string {
  const text = utf8String ?? printableString;
  if (text === undefined) throw new Error(MALFORMED);
  return text;
}

function parseSubject(subject: x509.Name): Pick<CertificateRequest, "commonName" | "organization"> {
  const attributes = [...subject].flatMap((set) => [...set]);
  const commonName = attributes.find(({ type }) => type === COMMON_NAME);
  const organization = attributes.find(({ type }) => type === ORGANIZATION);
  if (attributes.length !== 2 || !commonName || !organization)
    throw new Error("its subject is not just one common name and one organization");
  return { commonName: parseText(commonName.value), organization: parseText(organization.value) };
}

function parseExtensions({ type, values }: x509.Attribute): x509.Extension[] {
  if (type !== EXTENSION_REQUEST) throw new Error("it has an attribute other than extensions");
  const [value] = values;
  if (value === undefined || values.length > 1) throw new Error(MALFORMED);
  return [...parseExactly(new Uint8Array(value), x509.Extensions)];
}

function parseAlternativeNames({ extnID, extnValue }: x509.Extension): x509.GeneralName[] {
  if (extnID !== x509.id_ce_subjectAltName) throw new Error("it asks for an extension other than names");
  return [...parseExactly(new Uint8Array(extnValue.buffer), x509.SubjectAlternativeName)];
}

function normaliseAddress(address: string): string {
  // The library also reads address ranges from this field, which only name constraints may have.
  if (isIP(address) === 0) throw new Error(MALFORMED);
  return ipaddr.parse(address).toString();
}

/** The signature is not checked here, because the API server stores no request whose signature is wrong. */
export function parseCertificateRequest(pem: string): CertificateRequest {
  const der = Buffer.from(PEM.exec(pem)?.[1] ?? "", "base64");
  const { subject, attributes } = parseExactly(der, CertificationRequest).certificationRequestInfo;

  const names = [...attributes].flatMap(parseExtensions).flatMap(parseAlternativeNames);
  const dnsNames = names.flatMap(({ dNSName }) => dNSName ?? []);
  const addresses = names.flatMap(({ iPAddress }) => iPAddress ?? []);
  if (dnsNames.length + addresses.length !== names.length)
    throw new Error("it asks for a name that is neither a DNS name nor an IP address");

  return { ...parseSubject(subject), dnsNames, addresses: addresses.map(normaliseAddress) };
}
