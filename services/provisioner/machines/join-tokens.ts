import type { JoinToken, Machine } from "../../../libs/api/index.js";
import { joinTokenKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import { formatJoinToken, pinOf } from "../../../libs/pki/join-token.js";
import { create, update, type Write } from "../../../libs/store/writes.js";
import type { Installation } from "../../../libs/system/installation.js";

export const TOKEN_LIFETIME_MS = 3_600_000;

/** Derived, so that a start repeated after a crash hands over the same token, yet only its hash is stored. */
function secretFor({ masterKey }: Installation, { metadata }: Whole<Machine>): string {
  return masterKey.derive(`join token ${metadata.uid}`);
}

export function joinTokenFor(installation: Installation, machine: Whole<Machine>): string {
  const { project, uid } = machine.metadata;
  const caPin = pinOf(installation.authority.certificate);
  return formatJoinToken({ project, id: uid, secret: secretFor(installation, machine), caPin });
}

/** Stores the machine's token, and extends it for as long as the machine is still waiting for its host. */
export function keepTokenValid(
  installation: Installation,
  machine: Whole<Machine>,
  stored: Whole<JoinToken> | undefined,
  nowMs: number,
): Write[] {
  const { metadata, spec } = machine;
  const expiresAt = new Date(nowMs + TOKEN_LIFETIME_MS);
  if (stored) {
    const halfSpent = (stored.spec.expiresAt?.getTime() ?? 0) - nowMs < TOKEN_LIFETIME_MS / 2;
    return halfSpent ? [update(joinTokenKind, stored, { spec: { ...stored.spec, expiresAt } })] : [];
  }
  const token = create(joinTokenKind, {
    metadata: { name: metadata.uid, project: metadata.project, owner: referenceTo(kinds.machine, machine) },
    spec: {
      secretHash: sha256(secretFor(installation, machine)),
      expiresAt,
      hostLabels: metadata.labels,
      host: { machine: metadata.name, profiles: spec.profiles },
    },
  });
  return [token];
}
