import assert from "node:assert/strict";
import { test } from "node:test";
import { Attributes, CertificationRequest, CertificationRequestInfo } from "@peculiar/asn1-csr";
import { AsnConvert } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";
import { extension } from "../../../../../libs/pki/certificate.js";
import { generateKey, publicKeyOf } from "../../../../../libs/pki/keys.js";
import { parseCertificateRequest } from "./certificate-request.js";

const ORGANIZATION = ["2.5.4.10", "system:nodes"];
const COMMON_NAME = ["2.5.4.3", "system:node:n1"];
const PUBLIC_KEY = AsnConvert.parse(publicKeyOf(generateKey()), x509.SubjectPublicKeyInfo);

function alternativeNames(...names) {
  const value = new x509.SubjectAlternativeName(names.map((name) => new x509.GeneralName(name)));
  return extension(x509.id_ce_subjectAltName, value);
}

function subjectPart([type, utf8String]) {
  const value = new x509.AttributeValue({ utf8String });
  return new x509.RelativeDistinguishedName([new x509.AttributeTypeAndValue({ type, value })]);
}

/** Builds an unsigned request as DER. */
function request({
  subject = [ORGANIZATION, COMMON_NAME],
  extensions = [alternativeNames({ dNSName: "n1" }, { iPAddress: "192.0.2.7" }, { iPAddress: "2001:db8:0:0:0:0:0:7" })],
  attributeType = "1.2.840.113549.1.9.14",
} = {}) {
  const values = [AsnConvert.serialize(new x509.Extensions(extensions))];
  const certificationRequestInfo = new CertificationRequestInfo({
    subject: new x509.Name(subject.map(subjectPart)),
    subjectPKInfo: PUBLIC_KEY,
    attributes: new Attributes([new x509.Attribute({ type: attributeType, values })]),
  });
  const signatureAlgorithm = new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" });
  const signature = new ArrayBuffer(8);
  const whole = new CertificationRequest({ certificationRequestInfo, signatureAlgorithm, signature });
  return Buffer.from(AsnConvert.serialize(whole));
}

function parse(der) {
  const pem = `-----BEGIN CERTIFICATE REQUEST-----\n${der.toString("base64")}\n-----END CERTIFICATE REQUEST-----\n`;
  return parseCertificateRequest(pem);
}

test("a kubelet's request is read", () => {
  assert.deepEqual(parse(request()), {
    commonName: "system:node:n1",
    organization: "system:nodes",
    dnsNames: ["n1"],
    addresses: ["192.0.2.7", "2001:db8::7"],
  });
});

const CA = extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true }));
const withName = (name) => request({ extensions: [alternativeNames(name)] });
const refusals = [
  ["two common names", request({ subject: [ORGANIZATION, COMMON_NAME, COMMON_NAME] }), /just one common name/],
  ["no organization", request({ subject: [COMMON_NAME] }), /just one common name and one organization/],
  ["another attribute", request({ attributeType: "1.2.840.113549.1.9.7" }), /attribute other than extensions/],
  ["another extension", request({ extensions: [CA] }), /extension other than names/],
  ["an email address", withName({ rfc822Name: "a@example.org" }), /neither a DNS name nor an IP address/],
  ["an address range", withName({ iPAddress: "192.0.2.0/24" }), /not a well-formed/],
  ["bytes after its end", Buffer.concat([request(), Buffer.of(5, 0)]), /not a well-formed/],
  ["its last byte missing", request().subarray(0, -1), /not a well-formed/],
];
for (const [name, der, message] of refusals) {
  test(`a request with ${name} is refused`, () => assert.throws(() => parse(der), message));
}
