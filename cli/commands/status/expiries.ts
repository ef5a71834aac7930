import type { DescribeInstallationResponse, Host, Identity } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText } from "../../../libs/base/order.js";

export type Expiry = Readonly<{
  what: "ca" | "identity" | "agent-certificate" | "node-certificate" | "hold";
  name: string;
  /** In ISO 8601. */
  expiresAt: string;
  expired: boolean;
  remedy: string;
}>;

const DAY_MS = 86_400_000;
/** Agents renew their own certificates, so only one that is this near its end is in trouble. */
const SOON_MS: Readonly<Record<Expiry["what"], number>> = {
  ca: 30 * DAY_MS,
  identity: 30 * DAY_MS,
  "agent-certificate": 7 * DAY_MS,
  "node-certificate": 30 * DAY_MS,
  hold: 7 * DAY_MS,
};

function renewal(renewAt: Date, nowMs: number): string {
  return renewAt.getTime() > nowMs
    ? `oakum renews it at ${renewAt.toISOString()}`
    : "its renewal is due; see `oakum why cluster`, and that `unmanaged` does not list certificates";
}

/** What ends soon by the server's clock, earliest first. `identities` includes the caller's. */
export function expiriesOf(
  { authorities, caller, time }: DescribeInstallationResponse,
  identities: readonly Identity[],
  hosts: readonly Whole<Host>[],
): Expiry[] {
  const nowMs = Number(time);
  const ifSoon = (what: Expiry["what"], name: string, end: Date | undefined, remedy: string): Expiry[] =>
    end && end.getTime() - nowMs < SOON_MS[what]
      ? [{ what, name, expiresAt: end.toISOString(), expired: end.getTime() <= nowMs, remedy }]
      : [];
  const ofCa = authorities.length > 1 ? "end the rotation with `oakum ca retire`" : "an admin runs `oakum ca rotate`";
  return [
    ...authorities.flatMap(({ name, expiresAt }) => ifSoon("ca", name, expiresAt, ofCa)),
    ...identities.flatMap(({ metadata, spec }) => {
      const isOwn = metadata?.uid === caller?.metadata?.uid;
      const remedy = isOwn ? "it is yours; ask an admin for a new one" : "revoke it, and create it again";
      return ifSoon("identity", metadata?.name ?? "", spec?.expiresAt, remedy);
    }),
    ...hosts.flatMap(({ metadata: { name }, status: { facts, hold, kubernetes } }) => [
      ...(kubernetes?.certificates ?? []).flatMap(({ name: file, expiresAt, renewAt }) =>
        ifSoon(
          "node-certificate",
          `${name}:${file}`,
          expiresAt,
          renewAt ? renewal(renewAt, nowMs) : "oakum does not renew this one",
        ),
      ),
      ...ifSoon(
        "agent-certificate",
        name,
        facts?.certificateExpiresAt,
        "the agent has not renewed it; see `oakum logs HOST`",
      ),
      ...ifSoon("hold", name, hold?.until, "the agent then undoes what differs; hold it again to keep it"),
    ]),
  ].sort((a, b) => compareText(a.expiresAt, b.expiresAt));
}
