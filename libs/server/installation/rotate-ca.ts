import type { FinishCaRotationResponse, StartCaRotationResponse } from "../../api/index.js";
import { type Entry, identityKind, isKind, joinTokenKind, keyOf, kinds } from "../../api/kinds.js";
import { listSome } from "../../base/text.js";
import { failedPrecondition } from "../../rpc/errors.js";
import type { Store } from "../../store/store.js";
import { hasExpired } from "./expiry.js";
import { editInstallation, type Installation, type InstallationRecord, newAuthority } from "./installation.js";
import { requireKeysInUse } from "./replicas.js";

const MAX_NAMED = 10;

/** Waits until every running process uses the keys in this record. */
async function awaitKeysInUse(store: Store, installation: Installation, record: InstallationRecord): Promise<void> {
  installation.follow(record);
  await requireKeysInUse(store, record.metadata.revision);
}

/**
 * Adds a new CA, and lets it sign once every process trusts it. Running this again finishes a rotation that was
 * interrupted.
 */
export async function startCaRotation(
  store: Store,
  installation: Installation,
  actor: string,
): Promise<StartCaRotationResponse> {
  const trusting = await editInstallation(store, actor, async ({ spec }) => {
    if (spec.authorities.length > 1) return undefined;
    const authorities = [...spec.authorities, newAuthority(spec.id, installation.keyring)];
    return { change: { spec: { ...spec, authorities } }, reason: "CaAdded", message: "a new CA is trusted too" };
  });
  await awaitKeysInUse(store, installation, trusting);

  const signing = await editInstallation(store, actor, ({ spec }) => {
    if (spec.signer === spec.authorities.length - 1) return undefined;
    return {
      change: { spec: { ...spec, signer: 1 } },
      reason: "CaSigning",
      message: "the new CA signs for users and agents",
    };
  });
  await awaitKeysInUse(store, installation, signing);
  return { authority: installation.signer.name };
}

/**
 * Names the resource if it still needs the old CA. `issuer` is the new CA. Every unused join token pins the old one.
 */
function describeIfDependent(entry: Entry, issuer: string): string[] {
  const { metadata } = entry.resource;
  if (isKind(entry, kinds.host))
    return entry.resource.status.facts?.certificateIssuer === issuer ? [] : [`the host ${keyOf(metadata)}`];
  if (isKind(entry, identityKind)) {
    const { spec, status } = entry.resource;
    return status.issuer === issuer || hasExpired(spec) ? [] : [`the identity ${metadata.name}`];
  }
  if (!isKind(entry, joinTokenKind)) return [];
  const { spec, status } = entry.resource;
  if (hasExpired(spec) || Object.keys(status.hostByKey).length >= (spec.uses || 1)) return [];
  return [metadata.owner ? `the starting machine ${keyOf(metadata.owner)}` : `the join token ${keyOf(metadata)}`];
}

/** Stops trusting the old CA. Unless forced, it refuses while anything still needs that CA. */
export async function finishCaRotation(
  store: Store,
  installation: Installation,
  force: boolean,
  actor: string,
): Promise<FinishCaRotationResponse> {
  let lockedOut: string[] = [];
  const record = await editInstallation(store, actor, async (stored) => {
    const { spec } = stored;
    if (spec.signer === 0) throw failedPrecondition("NO_ROTATION", "no new CA signs yet; run `oakum ca rotate` first");
    installation.follow(stored);
    const { entries } = await store.snapshot([kinds.host, identityKind, joinTokenKind]);
    lockedOut = entries.flatMap((entry) => describeIfDependent(entry, installation.signer.name));
    if (lockedOut.includes(`the identity ${actor}`))
      throw failedPrecondition("OLD_CA_IN_USE", "this would lock you out; run `oakum identity renew` first");
    if (lockedOut.length > 0 && !force) {
      const remedy = "agents renew by themselves, users with `oakum identity renew`, and tokens can be revoked";
      throw failedPrecondition(
        "OLD_CA_IN_USE",
        `the old CA is still needed by ${listSome(lockedOut, MAX_NAMED)}; ${remedy}. --force locks them out`,
      );
    }
    return {
      change: { spec: { ...spec, authorities: spec.authorities.slice(1), signer: 0 } },
      reason: "CaRetired",
      message: lockedOut.length > 0 ? `locks out ${listSome(lockedOut, MAX_NAMED)}` : "only the new CA is trusted",
    };
  });
  await awaitKeysInUse(store, installation, record);
  return { lockedOut };
}
