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

/** All PEM. */
export type Credentials = Readonly<{ ca: string; certificate: string; key: string }>;

export function identityUri(identity: Identity): string {
  const parts = [
    identity.type === "agent" && identity.project,
    identity.name,
    identity.type !== "service" && identity.uid,
  ];
  return `oakum://${identity.type}/${parts.filter(Boolean).join("/")}`;
}

/** Reads the alternative names of a verified certificate, as Node prints them. */
export function parseIdentity(alternativeNames: string): Identity | undefined {
  const uri = /(?:^|, )URI:oakum:\/\/([a-z0-9/-]+)(?:,|$)/.exec(alternativeNames)?.[1];
  const [type, first, name, uid] = uri?.split("/") ?? [];
  if (type === "agent" && first && name && uid) return { type, project: first, name, uid };
  if (type === "user" && first && name && !uid) return { type, name: first, uid: name };
  return type === "service" && first && !name ? { type, name: first } : undefined;
}

/** How events and logs name it. */
export function actorName(identity: Identity): string {
  return identity.type === "user" ? identity.name : `${identity.type}:${identity.name}`;
}

/** Of several in PEM. */
export function firstCertificate(bundle: string): string {
  return /^.*?-----END CERTIFICATE-----\n?/s.exec(bundle)?.[0] ?? "";
}

/** The name of the CA that signed it. */
export function issuerOf(certificate: string): string {
  return new X509Certificate(certificate).issuer.replace(/^CN=/, "");
}
