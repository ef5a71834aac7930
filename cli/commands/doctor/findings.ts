// The checks of `oakum doctor`. Each reports only the most serious problem that it finds.

import { describeEndOfLife } from "../../../libs/agent-package/node-support.js";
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

export type DoctorFinding = Readonly<{ check: string; result: "ok" | "warning" | "failed"; message: string }>;

const DAY_MS = 86_400_000;
const EXPIRY_WARNING_MS = 30 * DAY_MS;
/** Agents renew a certificate after a third of its lifetime, so one that expires this soon could not be renewed. */
const AGENT_EXPIRY_WARNING_MS = 7 * DAY_MS;
const MAX_BACKUP_AGE_MS = 7 * DAY_MS;
const MAX_CLOCK_SKEW_MS = 30_000;

export function ok(check: string, message: string): DoctorFinding {
  return { check, result: "ok", message };
}

export function warning(check: string, message: string): DoctorFinding {
  return { check, result: "warning", message };
}

export function failed(check: string, message: string): DoctorFinding {
  return { check, result: "failed", message };
}

function formatDay(date: Date | undefined): string {
  return date?.toISOString().slice(0, 10) ?? "";
}

function expiresWithin(expiresAt: Date | undefined, durationMs: number, nowMs: number): boolean {
  return expiresAt !== undefined && expiresAt.getTime() - nowMs < durationMs;
}

function checkIdentity({ caller, authorities }: DescribeInstallationResponse, nowMs: number): DoctorFinding {
  if (caller?.status?.issuer !== authorities.at(-1)?.name) {
    return warning("identity", "its certificate is from the old CA; run `oakum identity renew`");
  }
  const expiresAt = caller?.spec?.expiresAt;
  if (expiresWithin(expiresAt, EXPIRY_WARNING_MS, nowMs)) {
    return warning("identity", `it ends on ${formatDay(expiresAt)}; ask an admin for a new one`);
  }
  return ok("identity", `${caller?.metadata?.name} is ${caller?.spec && describeGrants(caller.spec)}`);
}

function checkClock({ time }: DescribeInstallationResponse, nowMs: number): DoctorFinding {
  const skewMs = Math.abs(Number(time) - nowMs);
  if (skewMs > MAX_CLOCK_SKEW_MS) {
    return warning("clock", `this machine's is ${Math.round(skewMs / 1_000)} s off the server's; set both by NTP`);
  }
  return ok("clock", "this machine's agrees with the server's");
}

function checkService(service: string, installation: DescribeInstallationResponse): DoctorFinding {
  const replicas = installation.replicas.filter((replica) => replica.service === service);
  const alive = replicas.filter((replica) => replica.alive);
  if (alive.length === 0) return failed(service, `none runs; start \`oakum serve ${service}\``);

  const leader = alive.find(({ leading }) => leading);
  if (leader === undefined) return warning(service, "no replica leads; one should within 15 s");

  const aliveAddresses = new Set(alive.map(({ address }) => address));
  const downAddresses = replicas.map(({ address }) => address).filter((address) => !aliveAddresses.has(address));
  if (downAddresses.length > 0) {
    return warning(service, `the one at ${listSome(downAddresses)} is down; it is forgotten after a day`);
  }
  return ok(service, `${count(alive.length, "replica")}, led from ${leader.address}`);
}

function checkReleases({ replicas }: DescribeInstallationResponse, ownRelease: string): DoctorFinding {
  const serverReleases = replicas.filter(({ alive }) => alive).map((replica) => replica.release);
  const releases = [...new Set([ownRelease, ...serverReleases])];
  if (releases.length > 1) {
    return warning("release", `${releases.join(" and ")} are in use; use no new field until all are upgraded`);
  }
  return ok("release", ownRelease);
}

function checkServerNode({ nodeVersion }: DescribeInstallationResponse, nowMs: number): DoctorFinding {
  const endOfLife = describeEndOfLife(nodeVersion, nowMs);
  if (endOfLife) return warning("Node.js", `${endOfLife}; run the server on a current LTS release`);
  return ok("Node.js", nodeVersion ? `the server runs on ${nodeVersion}` : "this server does not tell its version");
}

function checkMasterKey({ replicas, masterKeyId }: DescribeInstallationResponse): DoctorFinding {
  const withoutKey = replicas.filter(({ alive, masterKeyIds }) => alive && !masterKeyIds.includes(masterKeyId));
  const addresses = [...new Set(withoutKey.map(({ address }) => address))];
  if (addresses.length > 0) {
    return failed(
      "master key",
      `the key file at ${listSome(addresses)} lacks ${masterKeyId}; put it back before a restart`,
    );
  }
  return ok("master key", `${masterKeyId} is in use`);
}

function checkCa({ authorities }: DescribeInstallationResponse, nowMs: number): DoctorFinding {
  if (authorities.length > 1) return warning("CA", "a rotation is under way; end it with `oakum ca retire`");

  const expiresAt = authorities[0]?.expiresAt;
  if (expiresWithin(expiresAt, EXPIRY_WARNING_MS, nowMs)) {
    return warning("CA", `it ends on ${formatDay(expiresAt)}; run \`oakum ca rotate\``);
  }
  return ok("CA", `it lasts until ${formatDay(expiresAt)}`);
}

function checkBackup({ status }: DescribeInstallationResponse, nowMs: number): DoctorFinding {
  if (status?.restore?.paused) {
    return failed("backup", "oakum has been restored, and only observes; see `oakum resume --plan`");
  }
  const lastBackupAt = status?.lastBackupAt;
  if (lastBackupAt === undefined || nowMs - lastBackupAt.getTime() > MAX_BACKUP_AGE_MS) {
    return warning(
      "backup",
      "there is none from the last week; run `oakum backup FILE`, or see topology's log for the scheduled ones",
    );
  }
  return ok("backup", `the last is from ${formatDay(lastBackupAt)}`);
}

export function checkInstallation(
  installation: DescribeInstallationResponse,
  ownRelease: string,
  nowMs: number,
): DoctorFinding[] {
  return [
    checkIdentity(installation, nowMs),
    checkClock(installation, nowMs),
    ...SERVICE_NAMES.map((service) => checkService(service, installation)),
    checkReleases(installation, ownRelease),
    checkServerNode(installation, nowMs),
    checkMasterKey(installation),
    checkCa(installation, nowMs),
    checkBackup(installation, nowMs),
  ];
}

function checkProviderReadiness(provider: Whole<Provider>): DoctorFinding {
  const { name } = provider.metadata;
  const check = `provider ${name}`;
  if (!isReady(provider))
    return failed(check, conditionOf(provider, READY)?.message || "it has not been looked at yet");
  if (provider.status.unknownInstances.length > 0) {
    return warning(check, `it has unknown instances; see \`oakum why provider ${name}\``);
  }
  return ok(check, "it can start instances");
}

function checkAgents(hosts: readonly Whole<Host>[], nowMs: number): DoctorFinding {
  const formatNames = (some: readonly Whole<Host>[]): string => listSome(some.map(({ metadata }) => metadata.name));

  const disconnected = hosts.filter((host) => conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE);
  if (disconnected.length > 0) {
    return failed(
      "agents",
      `${formatNames(disconnected)}: no connection; check \`systemctl status oakum-agent\` there`,
    );
  }

  const expiring = hosts.filter(({ status }) =>
    expiresWithin(status.facts?.certificateExpiresAt, AGENT_EXPIRY_WARNING_MS, nowMs),
  );
  if (expiring.length > 0) {
    return warning("agents", `${formatNames(expiring)}: the certificate ends within a week; see \`oakum logs HOST\``);
  }
  return ok("agents", `${hosts.length} connected`);
}

/** Reports the agents whose Node.js is past its end of life, if there are any. */
function checkAgentNodes(hosts: readonly Whole<Host>[], nowMs: number): DoctorFinding[] {
  const outdated = hosts.filter(({ status }) => describeEndOfLife(status.facts?.nodeVersion ?? "", nowMs));
  if (outdated.length === 0) return [];
  const names = listSome(outdated.map(({ metadata }) => metadata.name));
  const remedy = "once the server's is current, set the Project's agentVersion to the server's release";
  return [warning("agents' Node.js", `${names}: it gets no security fixes; ${remedy}`)];
}

export function checkProject(
  providers: readonly Whole<Provider>[],
  hosts: readonly Whole<Host>[],
  nowMs: number,
): DoctorFinding[] {
  return [...providers.map(checkProviderReadiness), checkAgents(hosts, nowMs), ...checkAgentNodes(hosts, nowMs)];
}
