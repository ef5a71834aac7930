// Reads a PKCS #10 request of the one shape that kubelets make. The agent has no X.509 library, to stay small.
// Anything beyond that shape is refused, so the signer cannot find a name in a request that was not seen here.
import ipaddr from "ipaddr.js";

export type CertificateRequest = Readonly<{
  commonName: string;
  organization: string;
  dnsNames: string[];
  addresses: string[];
}>;

/** One value of DER. */
type Element = Readonly<{ tag: number; content: Buffer }>;

const PEM = /^-----BEGIN CERTIFICATE REQUEST-----\r?\n([A-Za-z0-9+/=\r\n]+)-----END CERTIFICATE REQUEST-----\s*$/;
const TAG = {
  octets: 0x04,
  objectId: 0x06,
  utf8: 0x0c,
  printable: 0x13,
  sequence: 0x30,
  set: 0x31,
  dnsName: 0x82,
  address: 0x87,
  attributes: 0xa0,
} as const;
const OBJECT_ID = {
  commonName: "550403",
  organization: "55040a",
  extensionRequest: "2a864886f70d01090e",
  alternativeNames: "551d11",
} as const;
const MALFORMED = "it is not a well-formed certificate request";

function elementsIn(der: Buffer): Element[] {
  const elements: Element[] = [];
  for (let at = 0; at < der.length; ) {
    const [tag = 0, first = 0] = der.subarray(at, at + 2);
    // A first byte from 128 says how many further bytes hold the length.
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const start = at + 2 + lengthBytes;
    if (first === 0x80 || lengthBytes > 2 || start > der.length) throw new Error(MALFORMED);
    at = start + (lengthBytes === 0 ? first : der.readUIntBE(at + 2, lengthBytes));
    if (at > der.length) throw new Error(MALFORMED);
    elements.push({ tag, content: der.subarray(start, at) });
  }
  return elements;
}

function contentOf(element: Element | undefined, ...tags: number[]): Buffer {
  if (element === undefined || !tags.includes(element.tag)) throw new Error(MALFORMED);
  return element.content;
}

const childrenOf = (element: Element | undefined, tag: number): Element[] => elementsIn(contentOf(element, tag));
const objectIdOf = (element: Element | undefined): string => contentOf(element, TAG.objectId).toString("hex");

function onlyOne(elements: readonly Element[]): Element | undefined {
  if (elements.length !== 1) throw new Error(MALFORMED);
  return elements[0];
}

function readSubject(subject: Element | undefined): Pick<CertificateRequest, "commonName" | "organization"> {
  const parts = childrenOf(subject, TAG.sequence)
    .flatMap((set) => childrenOf(set, TAG.set))
    .map((part) => childrenOf(part, TAG.sequence));
  const partOf = (id: string): Element | undefined => parts.find(([type]) => objectIdOf(type) === id)?.[1];
  const commonName = partOf(OBJECT_ID.commonName);
  const organization = partOf(OBJECT_ID.organization);
  if (parts.length !== 2 || !commonName || !organization)
    throw new Error("its subject is not just one common name and one organization");
  return {
    commonName: contentOf(commonName, TAG.utf8, TAG.printable).toString(),
    organization: contentOf(organization, TAG.utf8, TAG.printable).toString(),
  };
}

function extensionsIn(attribute: Element): Element[] {
  const [type, values] = childrenOf(attribute, TAG.sequence);
  if (objectIdOf(type) !== OBJECT_ID.extensionRequest) throw new Error("it has an attribute other than extensions");
  return childrenOf(onlyOne(childrenOf(values, TAG.set)), TAG.sequence);
}

function alternativeNamesIn(extension: Element): Element[] {
  const [type, ...rest] = childrenOf(extension, TAG.sequence);
  if (objectIdOf(type) !== OBJECT_ID.alternativeNames) throw new Error("it asks for an extension other than names");
  // The value may follow a flag that marks the extension as critical.
  const value = onlyOne(rest[0]?.tag === TAG.octets ? rest : rest.slice(1));
  return childrenOf(onlyOne(childrenOf(value, TAG.octets)), TAG.sequence);
}

function addressOf({ content }: Element): string {
  if (content.length !== 4 && content.length !== 16) throw new Error(MALFORMED);
  return ipaddr.fromByteArray([...content]).toString();
}

/** The signature is not checked here: the API server stores no request whose signature is wrong. */
export function parseCertificateRequest(pem: string): CertificateRequest {
  const der = Buffer.from(PEM.exec(pem)?.[1] ?? "", "base64");
  const [signed] = childrenOf(onlyOne(elementsIn(der)), TAG.sequence);
  const [_version, subject, _publicKey, ...rest] = childrenOf(signed, TAG.sequence);
  const names = childrenOf(onlyOne(rest), TAG.attributes).flatMap(extensionsIn).flatMap(alternativeNamesIn);
  if (names.some(({ tag }) => tag !== TAG.dnsName && tag !== TAG.address))
    throw new Error("it asks for a name that is neither a DNS name nor an IP address");
  return {
    ...readSubject(subject),
    dnsNames: names.filter(({ tag }) => tag === TAG.dnsName).map(({ content }) => content.toString()),
    addresses: names.filter(({ tag }) => tag === TAG.address).map(addressOf),
  };
}
