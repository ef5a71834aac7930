import { messageOf } from "../../../../../libs/base/errors.js";

/**
 * The class and the cluster do not fit together. Admission catches that first, except for an upgrade's intermediate
 * versions.
 */
export class InvalidConfigurationError extends Error {}

/** Runs a call that applies the class's patches, any of which can fail. */
export function fromBlueprint<T>(render: () => T): T {
  try {
    return render();
  } catch (cause) {
    throw new InvalidConfigurationError(messageOf(cause), { cause });
  }
}
