// Decides whether the effects of a transaction are acceptable, given what the profile and the administrator allow.
import { type Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { listSome } from "../../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { InstalledPackage } from "../host/installed-packages.js";
import type { Effect } from "../host/package-transaction.js";
import { compareVersions, isNewer } from "../host/package-versions.js";

/** One change that a profile asks for. An `upgrade` is an update, and has its full version. */
export type ChangeRequest = Readonly<{ action: "install" | "upgrade" | "remove"; name: string; version: string }>;

/** The declarations and the state of the host that a transaction has to respect. */
export type TransactionLimits = Readonly<{
  wanted: Readonly<Record<string, Package>>;
  installed: ReadonlyMap<string, InstalledPackage>;
  /** Installed packages that updates leave alone. */
  excluded?: readonly string[];
}>;

/** The most names that a refusal lists. The user has to declare each of them, so the limit is generous. */
const MAX_NAMES = 20;

export const isDowngrade = ({ from, to }: Effect): boolean => from !== "" && to !== "" && compareVersions(to, from) < 0;

/** Whether the effect removes or replaces an installed version. */
export const isReplacement = ({ from, to }: Effect): boolean => from !== "" && from !== to;

function objectionToRemovals(
  removals: readonly Effect[],
  { wanted, installed }: TransactionLimits,
): string | undefined {
  const names = removals.map(({ name }) => name).sort();
  const declared = names.filter((name) => (entryOf(wanted, name)?.state ?? Presence.ABSENT) !== Presence.ABSENT);
  if (declared.length > 0) return `it would remove ${listSome(declared, MAX_NAMES)}, which is declared present`;

  const held = names.filter((name) => installed.get(name)?.held);
  if (held.length > 0) return `it would remove ${listSome(held, MAX_NAMES)}, which is held; lift that hold on the host`;

  const others = removals
    .filter(({ isLeftover, replacedBy }) => !isLeftover && replacedBy === undefined)
    .map(({ name }) => name);
  if (others.length === 0) return undefined;
  const remedy = `declare ${others.length === 1 ? "that" : "those"} absent too, or leave this out`;
  return `it would also remove ${listSome(others.sort(), MAX_NAMES)}; ${remedy}`;
}

/** A dependency is downgraded only along with a package that may be, and never against its own `allowDowngrade`. */
function mayDowngradeDependency(
  name: string,
  requests: readonly ChangeRequest[],
  { wanted, installed }: TransactionLimits,
): boolean {
  const own = entryOf(wanted, name)?.allowDowngrade;
  if (own !== undefined) return own;
  if (isNodeCritical(name)) return false;
  return requests.some((request) => {
    const current = installed.get(request.name);
    if (request.action !== "install" || request.version === "") return false;
    return entryOf(wanted, request.name)?.allowDowngrade || (current && isNewer(current.version, request.version));
  });
}

function objectionToVersion(
  effect: Effect,
  requests: readonly ChangeRequest[],
  limits: TransactionLimits,
): string | undefined {
  const { name, from, to } = effect;
  const entry = entryOf(limits.wanted, name);
  if (from === "") return entry?.state === Presence.ABSENT ? `it needs ${name}, which is declared absent` : undefined;
  if (from === to) return undefined;

  const needs = `it needs ${name} ${to}`;
  if (entry?.version) return `${needs}, which is pinned to ${entry.version}; change one of the two`;
  const current = limits.installed.get(name);
  if (current?.held && !requests.some((request) => request.name === current.heldWith)) {
    return `${needs}, and an administrator holds that at ${from}; lift that hold on the host, or change the profile`;
  }
  if (limits.excluded?.includes(name)) return `${needs}, which is excluded from updates`;
  if (isDowngrade(effect) && !mayDowngradeDependency(name, requests, limits)) {
    const where = entry?.allowDowngrade === false || isNodeCritical(name) ? ` for ${name}` : "";
    return `${needs}, which is older than the installed ${from}; set allowDowngrade${where}, or pin a newer version`;
  }
  return undefined;
}

/** Explains why the requests must not be carried out with these effects. Returns undefined if they may be. */
export function objectionTo(
  effects: readonly Effect[],
  requests: readonly ChangeRequest[],
  limits: TransactionLimits,
): string | undefined {
  const isRequested = ({ name, to }: Effect): boolean => {
    const isRemoval = to === "";
    return requests.some((request) => request.name === name && (request.action === "remove") === isRemoval);
  };
  const others = effects.filter((effect) => !isRequested(effect));
  const removals = others.filter(({ to }) => to === "");
  const versions = others.filter(({ to }) => to !== "");
  const objections = versions.map((effect) => objectionToVersion(effect, requests, limits));
  return objections.find(Boolean) ?? objectionToRemovals(removals, limits);
}
