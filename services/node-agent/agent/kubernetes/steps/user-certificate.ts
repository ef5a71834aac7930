// Signs one shape of certificate with a cluster's CA, RSA or ECDSA. The agent has no X.509 library, to stay small.
import { createPrivateKey, randomBytes, sign, X509Certificate } from "node:crypto";

export type UserCertificate = Readonly<{
  user: string;
  group: string;
  /** As DER SubjectPublicKeyInfo. */
  publicKey: Buffer;
  notBefore: Date;
  notAfter: Date;
}>;

const hex = (digits: string): Buffer => Buffer.from(digits, "hex");

/** SHA-256 with each, as an AlgorithmIdentifier. */
const ALGORITHMS: Readonly<Record<string, Buffer>> = {
  rsa: hex("300d06092a864886f70d01010b0500"),
  ec: hex("300a06082a8648ce3d040302"),
};
const VERSION_3 = hex("a003020102");
const ATTRIBUTES = { organization: hex("060355040a"), commonName: hex("0603550403") };
const EXTENSIONS = {
  notACa: hex("300c0603551d130101ff04023000"),
  digitalSignature: hex("300e0603551d0f0101ff040403020780"),
  clientAuth: hex("30130603551d25040c300a06082b06010505070302"),
};
const TAG = { integer: 2, bits: 3, text: 12, shortTime: 23, time: 24, sequence: 48, set: 49, extensions: 0xa3 };

function element(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), body]);
}

/** Where the content of the element at `at` starts, and where it ends. */
function extent(der: Buffer, at: number): [start: number, end: number] {
  const first = der.readUInt8(at + 1);
  const extra = first < 128 ? 0 : first & 0x7f;
  const start = at + 2 + extra;
  return [start, start + (extra > 0 ? der.readUIntBE(at + 2, extra) : first)];
}

/** Byte for byte, as that is how a verifier finds the issuer. */
function subjectOf({ raw }: X509Certificate): Buffer {
  let [at] = extent(raw, extent(raw, 0)[0]);
  for (const _field of ["version", "serial", "algorithm", "issuer", "validity"]) [, at] = extent(raw, at);
  return raw.subarray(at, extent(raw, at)[1]);
}

function time(date: Date): Buffer {
  const digits = `${date.toISOString().replace(/\D/g, "").slice(0, 14)}Z`;
  const isShort = date.getUTCFullYear() < 2050;
  return element(isShort ? TAG.shortTime : TAG.time, Buffer.from(isShort ? digits.slice(2) : digits));
}

const attribute = (type: Buffer, value: string): Buffer =>
  element(TAG.set, element(TAG.sequence, type, element(TAG.text, Buffer.from(value))));

/** Returns a client certificate as PEM. */
export function signUserCertificate(
  wanted: UserCertificate,
  ca: Readonly<{ certificate: string; key: string }>,
): string {
  const issuer = new X509Certificate(ca.certificate);
  const key = createPrivateKey(ca.key);
  const algorithm = ALGORITHMS[key.asymmetricKeyType ?? ""];
  if (algorithm === undefined) throw new Error("the cluster's CA has a key that is neither RSA nor ECDSA");
  if (!issuer.checkPrivateKey(key)) throw new Error("ca.key is not the key of the first certificate in ca.crt");
  const signed = element(
    TAG.sequence,
    VERSION_3,
    element(TAG.integer, Buffer.of(1), randomBytes(15)),
    algorithm,
    subjectOf(issuer),
    element(TAG.sequence, time(wanted.notBefore), time(wanted.notAfter)),
    element(
      TAG.sequence,
      attribute(ATTRIBUTES.organization, wanted.group),
      attribute(ATTRIBUTES.commonName, wanted.user),
    ),
    wanted.publicKey,
    element(TAG.extensions, element(TAG.sequence, ...Object.values(EXTENSIONS))),
  );
  const signature = element(TAG.bits, Buffer.of(0), sign("sha256", signed, key));
  return new X509Certificate(element(TAG.sequence, signed, algorithm, signature)).toString();
}
