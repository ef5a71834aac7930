import { CONNECTED, conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import {
  ConditionStatus,
  type DescribeInstallationResponse,
  type Host,
  type Provider,
} from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { count, listSome } from "../../../libs/base/text.js";
import { describeGrants } from "../../../libs/server/installation/identities.js";
import { SERVICE_NAMES } from "../../../libs/server/peers.js";

export type Finding = Readonly<{ check: string; result: "ok" | "warning" | "failed"; message: string }>;

const DAY_MS = 86_400_000;
const SOON_MS = 30 * DAY_MS;
const OLD_BACKUP_MS = 7 * DAY_MS;
const MAX_SKEW_MS = 30_000;

/** The first trouble that holds, or else `fine`. */
export function finding(check: string, fine: string, troubles: { failed?: unknown; warning?: unknown } = {}): Finding {
  const result = troubles.failed ? "failed" : troubles.warning ? "warning" : "ok";
  return { check, result, message: String(troubles.failed || troubles.warning || fine) };
}

const day = (date: Date | undefined): string => date?.toISOString().slice(0, 10) ?? "";
const endsSoon = (date: Date | undefined, nowMs: number): boolean => Number(date) - nowMs < SOON_MS;

function ofServices({ replicas }: DescribeInstallationResponse): Finding[] {
  return SERVICE_NAMES.map((service) => {
    const own = replicas.filter((replica) => replica.service === service);
    const alive = own.filter((replica) => replica.alive);
    const gone = own.filter(({ address }) => !alive.some((other) => other.address === address));
    const leader = alive.find(({ leading }) => leading);
    return finding(service, `${count(alive.length, "replica")}, led from ${leader?.address}`, {
      failed: alive.length === 0 && `none runs; start \`oakum serve ${service}\``,
      warning:
        (!leader && "no replica leads; one should within 15 s") ||
        (gone.length > 0 &&
          `the one at ${listSome(gone.map(({ address }) => address))} is down; it is forgotten after a day`),
    });
  });
}

export function ofInstallation(told: DescribeInstallationResponse, ownRelease: string, nowMs: number): Finding[] {
  const { caller, authorities, masterKeyId, status, time } = told;
  const alive = told.replicas.filter((replica) => replica.alive);
  const releases = [...new Set([ownRelease, ...alive.map(({ release }) => release)])];
  const keyless = [
    ...new Set(alive.filter((each) => !each.masterKeyIds.includes(masterKeyId)).map((each) => each.address)),
  ];
  const [ca] = authorities;
  const skewMs = Math.abs(Number(time) - nowMs);
  const { lastBackupAt, restore } = status ?? {};
  return [
    finding("identity", `${caller?.metadata?.name} is ${caller?.spec && describeGrants(caller.spec)}`, {
      warning:
        (caller?.status?.issuer !== authorities.at(-1)?.name &&
          "its certificate is from the old CA; run `oakum identity renew`") ||
        (endsSoon(caller?.spec?.expiresAt, nowMs) &&
          `it ends on ${day(caller?.spec?.expiresAt)}; ask an admin for a new one`),
    }),
    finding("clock", "this machine's agrees with the server's", {
      warning:
        skewMs > MAX_SKEW_MS && `this machine's is ${Math.round(skewMs / 1_000)} s off the server's; set both by NTP`,
    }),
    ...ofServices(told),
    finding("release", ownRelease, {
      warning: releases.length > 1 && `${releases.join(" and ")} are in use; use no new field until all are upgraded`,
    }),
    finding("master key", `${masterKeyId} seals`, {
      failed:
        keyless.length > 0 && `the key file at ${listSome(keyless)} lacks ${masterKeyId}; put it back before a restart`,
    }),
    finding("CA", `it lasts until ${day(ca?.expiresAt)}`, {
      warning:
        (authorities.length > 1 && "a rotation is under way; end it with `oakum ca retire`") ||
        (endsSoon(ca?.expiresAt, nowMs) && `it ends on ${day(ca?.expiresAt)}; run \`oakum ca rotate\``),
    }),
    finding("backup", `the last is from ${day(lastBackupAt)}`, {
      failed: restore?.paused && "oakum has been restored, and only observes; see `oakum resume --plan`",
      warning:
        nowMs - Number(lastBackupAt ?? 0) > OLD_BACKUP_MS &&
        "there is none from the last week; run `oakum backup FILE`, or see topology's log for the scheduled ones",
    }),
  ];
}

export function ofProject(
  providers: readonly Whole<Provider>[],
  hosts: readonly Whole<Host>[],
  nowMs: number,
): Finding[] {
  const named = (test: (host: Whole<Host>) => boolean): string =>
    listSome(hosts.filter(test).map(({ metadata }) => metadata.name));
  const silent = named((host) => conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE);
  // Agents renew after a third of the lifetime, so one this near its end has not been able to.
  const ending = named(({ status }) => Number(status.facts?.certificateExpiresAt) - nowMs < 7 * DAY_MS);
  return [
    ...providers.map((provider) =>
      finding(`provider ${provider.metadata.name}`, "it can start instances", {
        failed: !isReady(provider) && (conditionOf(provider, READY)?.message || "it has not been looked at yet"),
        warning:
          provider.status.unknownInstances.length > 0 &&
          `it has unknown instances; see \`oakum why provider ${provider.metadata.name}\``,
      }),
    ),
    finding("agents", `${hosts.length} connected`, {
      failed: silent && `${silent}: no connection; check \`systemctl status oakum-agent\` there`,
      warning: ending && `${ending}: the certificate ends within a week; see \`oakum logs HOST\``,
    }),
  ];
}
