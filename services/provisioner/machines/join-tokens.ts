import { type JoinToken, Life, type Machine } from "../../../libs/api/index.js";
import { joinTokenKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { sha256 } from "../../../libs/base/digest.js";
import { tokenIdOf } from "../../../libs/model/machine/records.js";
import { formatJoinToken } from "../../../libs/pki/join-token.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Installation } from "../../../libs/server/installation/installation.js";
import { changesAnything, create, update, type Write } from "../../../libs/store/writes.js";
import { currentTrace } from "../../../libs/telemetry/spans.js";

export const TOKEN_LIFETIME_MS = 3_600_000;

/**
 * The secret is derived, so that a start that is repeated after a crash hands over the same token, although only its
 * hash is stored.
 */
function secretFor({ keyring }: Installation, machine: Whole<Machine>): string {
  return keyring.derive(`join token ${tokenIdOf(machine)}`);
}

/** Returns the token with which a machine's agent enrols. */
export function joinTokenFor(
  installation: Installation,
  machine: Whole<Machine>,
  secret = secretFor(installation, machine),
): string {
  const caPin = installation.authority.pin;
  return formatJoinToken({ project: machine.metadata.project, id: tokenIdOf(machine), secret, caPin });
}

/** Returns the write that gives a machine's join token this secret. It creates the token if none is stored. */
export function setJoinSecret(machine: Whole<Machine>, stored: Whole<JoinToken> | undefined, secret: string): Write {
  const { metadata, spec, status } = machine;
  if (!/^[\w-]{24,100}$/.test(secret))
    throw invalidArgument("secret", "must be from 24 to 100 letters, digits, dashes and underscores");
  if (status.life === Life.DEAD || (metadata.deletingSince && !stored))
    throw failedPrecondition("NOT_ALIVE", `the machine ${metadata.name} is being removed`);

  if (stored) return update(joinTokenKind, stored, { spec: { ...stored.spec, secretHash: sha256(secret) } });
  return create(joinTokenKind, {
    metadata: { name: tokenIdOf(machine), project: metadata.project, owner: referenceTo(kinds.machine, machine) },
    spec: {
      secretHash: sha256(secret),
      expiresAt: new Date(Date.now() + TOKEN_LIFETIME_MS),
      hostLabels: metadata.labels,
      traceparent: currentTrace(),
      host: { machine: metadata.name, profiles: spec.profiles },
    },
  });
}

/** Stores the machine's token, and extends it for as long as the machine is still waiting for its host. */
export function keepTokenValid(
  installation: Installation,
  machine: Whole<Machine>,
  stored: Whole<JoinToken> | undefined,
): Write[] {
  if (stored === undefined) return [setJoinSecret(machine, stored, secretFor(installation, machine))];

  const remainingMs = (stored.spec.expiresAt?.getTime() ?? 0) - Date.now();
  const expiresAt =
    remainingMs < TOKEN_LIFETIME_MS / 2 ? new Date(Date.now() + TOKEN_LIFETIME_MS) : stored.spec.expiresAt;
  // The machine's profiles can change while it waits, and the hub refuses a token that names a deleted profile.
  const host = stored.spec.host && { ...stored.spec.host, profiles: machine.spec.profiles };
  return [update(joinTokenKind, stored, { spec: { ...stored.spec, expiresAt, host } })].filter(changesAnything);
}
