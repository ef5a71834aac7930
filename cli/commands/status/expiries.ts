import type { DescribeInstallationResponse, Host, Identity } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";

/** Something that expires soon, or has expired. The field names appear in `oakum status -o json`. */
export type UpcomingExpiry = Readonly<{
  what: "ca" | "identity" | "agent-certificate" | "node-certificate" | "hold";
  name: string;
  /** The time of expiry, in ISO 8601. */
  expiresAt: string;
  expired: boolean;
  remedy: string;
}>;

/** Something that may have an expiry time, whether or not that is near. */
type Expirable = Readonly<{ what: UpcomingExpiry["what"]; name: string; expiresAt: Date | undefined; remedy: string }>;

const DAY_MS = 86_400_000;

/** How long before its expiry each thing is reported. */
const NOTICE_MS: Readonly<Record<UpcomingExpiry["what"], number>> = {
  ca: 30 * DAY_MS,
  identity: 30 * DAY_MS,
  // Agents renew their own certificates, so only one that is this near to expiry is in trouble.
  "agent-certificate": 7 * DAY_MS,
  "node-certificate": 30 * DAY_MS,
  hold: 7 * DAY_MS,
};

function expirableAuthorities({ authorities }: DescribeInstallationResponse): Expirable[] {
  const isRotating = authorities.length > 1;
  const remedy = isRotating ? "end the rotation with `oakum ca retire`" : "an admin runs `oakum ca rotate`";
  return authorities.map(({ name, expiresAt }) => ({ what: "ca", name, expiresAt, remedy }));
}

function expirableIdentity({ metadata, spec }: Identity, caller: Identity | undefined): Expirable {
  const isCaller = metadata?.uid === caller?.metadata?.uid;
  const remedy = isCaller ? "it is yours; ask an admin for a new one" : "revoke it, and create it again";
  return { what: "identity", name: metadata?.name ?? "", expiresAt: spec?.expiresAt, remedy };
}

function describeRenewal(renewAt: Date | undefined, nowMs: number): string {
  if (renewAt === undefined) return "oakum does not renew this one";
  if (renewAt.getTime() > nowMs) return `oakum renews it at ${renewAt.toISOString()}`;
  return "its renewal is due; see `oakum why cluster`, and that `unmanaged` does not list certificates";
}

function expirablesOnHost({ metadata, status }: Whole<Host>, nowMs: number): Expirable[] {
  const nodeCertificates = (status.kubernetes?.certificates ?? []).map(
    ({ name: file, expiresAt, renewAt }): Expirable => ({
      what: "node-certificate",
      name: `${metadata.name}:${file}`,
      expiresAt,
      remedy: describeRenewal(renewAt, nowMs),
    }),
  );
  return [
    ...nodeCertificates,
    {
      what: "agent-certificate",
      name: metadata.name,
      expiresAt: status.facts?.certificateExpiresAt,
      remedy: "the agent has not renewed it; see `oakum logs HOST`",
    },
    {
      what: "hold",
      name: metadata.name,
      expiresAt: status.hold?.until,
      remedy: "the agent then undoes what differs; hold it again to keep it",
    },
  ];
}

/** Finds what expires soon by the server's clock, earliest first. `identities` includes the caller's own. */
export function findUpcomingExpiries(
  installation: DescribeInstallationResponse,
  identities: readonly Identity[],
  hosts: readonly Whole<Host>[],
): UpcomingExpiry[] {
  const nowMs = Number(installation.time);
  const expirables = [
    ...expirableAuthorities(installation),
    ...identities.map((identity) => expirableIdentity(identity, installation.caller)),
    ...hosts.flatMap((host) => expirablesOnHost(host, nowMs)),
  ];

  const upcoming: UpcomingExpiry[] = [];
  for (const { what, name, expiresAt, remedy } of expirables) {
    if (expiresAt === undefined) continue;
    const remainingMs = expiresAt.getTime() - nowMs;
    if (remainingMs < NOTICE_MS[what]) {
      upcoming.push({ what, name, expiresAt: expiresAt.toISOString(), expired: remainingMs <= 0, remedy });
    }
  }
  return upcoming.sort((a, b) => compareText(a.expiresAt, b.expiresAt));
}
