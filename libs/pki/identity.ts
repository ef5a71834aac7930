import { X509Certificate } from "node:crypto";

/** Who holds a certificate. It is written into the certificate as a URI name. */
export type Identity =
  | Readonly<{ type: "user"; name: string; uid: string }>
  | Readonly<{ type: "service"; name: string }>
  | Readonly<{ type: "agent"; project: string; name: string; uid: string }>;

/** Every service's certificate has this name, so callers can verify it whatever address they dial. */
export const SERVER_NAME = "oakum.internal";

/** Certificates start this early, so that a host whose clock is behind accepts a new one. */
export const BACKDATE_MS = 86_400_000;

/** The trusted CAs, and one's own certificate and private key, all as PEM. */
export type Credentials = Readonly<{ ca: string; certificate: string; key: string }>;

export function identityUri(identity: Identity): string {
  const project = identity.type === "agent" ? identity.project : "";
  const uid = identity.type === "service" ? "" : identity.uid;
  const path = [project, identity.name, uid].filter(Boolean).join("/");
  return `oakum://${identity.type}/${path}`;
}

/** Finds the identity among the alternative names of a verified certificate, as Node prints them. */
export function parseIdentity(alternativeNames: string): Identity | undefined {
  const uri = /(?:^|, )URI:oakum:\/\/([a-z0-9/-]+)(?:,|$)/.exec(alternativeNames)?.[1];
  const [type, first, second, third] = uri?.split("/") ?? [];
  if (type === "agent" && first && second && third) return { type, project: first, name: second, uid: third };
  if (type === "user" && first && second && !third) return { type, name: first, uid: second };
  if (type === "service" && first && !second) return { type, name: first };
  return undefined;
}

/** Returns the name under which events and logs show an identity. */
export function actorName(identity: Identity): string {
  return identity.type === "user" ? identity.name : `${identity.type}:${identity.name}`;
}

/** Returns the first certificate of a PEM bundle. */
export function firstCertificate(bundle: string): string {
  return /^.*?-----END CERTIFICATE-----\n?/s.exec(bundle)?.[0] ?? "";
}

/** Returns the name of the CA that signed a certificate. */
export function issuerOf(certificate: string): string {
  return new X509Certificate(certificate).issuer.replace(/^CN=/, "");
}
