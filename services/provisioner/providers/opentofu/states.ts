// Each machine's OpenTofuState in the store.
import { gunzipSync, gzipSync } from "node:zlib";
import type { OpenTofuState } from "../../../../libs/api/index.js";
import { openTofuStateKind, type Whole } from "../../../../libs/api/kinds.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { listSome } from "../../../../libs/base/text.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import { setupSealingName } from "../../../../libs/secrets/opentofu-setup.js";
import type { Transaction } from "../../../../libs/store/commit.js";
import { requestDeletion } from "../../../../libs/store/writes.js";
import type { ModuleFiles } from "./module-files.js";
import { type Inputs, MACHINE_UID_TAG, type Variables } from "./module-interface.js";
import type { Environment } from "./tofu.js";

export type State = Whole<OpenTofuState>;
export type StateKey = Readonly<{ project: string; name: string }>;

/** All that an instance was made from, and so all that it takes to destroy it, apart from credentials. */
export type Setup = Readonly<{
  passphrase: string;
  files: ModuleFiles;
  lock: string;
  inputs: Inputs;
  /** The Provider's own variables, including those from Secrets. */
  variables: Variables;
  environment: Environment;
  /** The values among the inputs and variables that no message may quote. */
  secrets: readonly string[];
}>;

const MAX_UNTRACKED_LISTED = 12;

export function stateNameOf(owner: string, machineUid: string): string {
  return sha256(JSON.stringify([owner, machineUid])).slice(0, 40);
}

export function sealSetup(keyring: Keyring, key: StateKey, setup: Setup): Buffer {
  return keyring.seal(setupSealingName(key), gzipSync(JSON.stringify(setup)));
}

export function unsealSetup(keyring: Keyring, { metadata, spec }: State): Setup {
  const compressed = keyring.unsealBytes(setupSealingName(metadata), spec.sealedSetup);
  return JSON.parse(gunzipSync(compressed).toString()) as Setup;
}

/** Whether the state records nothing that exists or may exist, so that it can go. */
export function isSpent({ status: { resources, instance, destroying, untracked } }: State): boolean {
  if (resources.length > 0) return false;
  return destroying || (instance === undefined && untracked.length === 0);
}

/** Returns the state as it stands if its run is never heard of again: whatever that was to make may exist. */
export function withRunLost(state: State): State {
  const { run, resources, untracked } = state.status;
  const unconfirmed = run?.creates.filter((address) => !resources.includes(address)) ?? [];
  return { ...state, status: { ...state.status, run: undefined, untracked: [...untracked, ...unconfirmed] } };
}

export function describeUntracked({ spec, status }: State): string {
  const resources = listSome(status.untracked, MAX_UNTRACKED_LISTED);
  const tag = `${MACHINE_UID_TAG}=${spec.machine?.uid}`;
  return `tofu apply was cut short, and no state records these, which may exist with the tag ${tag}: ${resources}`;
}

/** Removes a state. The event is then the only record of what an interrupted run may have left. */
export function removeState(state: State): Transaction {
  const writes = [requestDeletion(openTofuStateKind, state)];
  const subject = state.spec.machine;
  if (subject === undefined || state.status.untracked.length === 0) return { writes };
  const event = { subject, reason: "ResourcesLeft", message: describeUntracked(state), warning: true };
  return { writes, events: [event], actor: "service:provisioner" };
}
