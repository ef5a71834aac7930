// Holds this machine, and lifts its hold, through the agent's folder. This works while the server cannot be reached.

import { userInfo } from "node:os";
import type { Assignment, Change } from "../../../libs/api/index.js";
import { UsageError } from "../../../libs/base/errors.js";
import { release } from "../../../libs/base/package-files.js";
import { LOCAL_HOLD_PREFIX, newHold } from "../../../libs/model/profile/holds.js";
import { goalOf } from "../../../services/node-agent/agent/drivers/driver.js";
import { ownFolder, prepareOwnFolder } from "../../../services/node-agent/agent/own-host.js";
import { preview } from "../../../services/node-agent/agent/system/preview.js";
import { realSystem } from "../../../services/node-agent/agent/system/real-system.js";
import { printNote } from "../../output/terminal.js";
import type { HoldOptions, UnholdOptions } from "./command.js";
import { previewAndLiftHold, printHold, validateHold } from "./hold-steps.js";

/** Resolves to the name under which this machine is enrolled. If the user gave a name, it must be that one. */
async function requireOwnName(givenName: string | undefined): Promise<string> {
  await prepareOwnFolder();
  const name = (await ownFolder.identity())?.host;
  if (name === undefined) {
    throw new UsageError("this machine is not enrolled, so nothing here repairs it; name a host that is");
  }
  if (givenName !== undefined && givenName !== name) {
    throw new UsageError(`this host is ${name}; others are held through the server`);
  }
  return name;
}

export async function holdThisHost(givenName: string | undefined, options: HoldOptions): Promise<void> {
  validateHold(options);
  if (options.drain) {
    throw new UsageError(
      "--drain goes through the cluster's budget; run this where the server can be reached, with the host's name",
    );
  }
  const name = await requireOwnName(givenName);

  const user = process.env.SUDO_USER || userInfo().username;
  const created = newHold(options.reason, `${user} on the host`, options.for);
  const hold = { ...created, id: LOCAL_HOLD_PREFIX + created.id };
  await ownFolder.keepLocalHold({ ...ownFolder.localHold(), hold });
  printHold(name, hold, options);
}

async function previewAssignment(assignment: Assignment): Promise<Change[]> {
  const system = await realSystem(ownFolder.path, release());
  const { changes } = await preview(system, goalOf(assignment));
  return changes;
}

export async function unholdThisHost(givenName: string | undefined, options: UnholdOptions): Promise<void> {
  const name = await requireOwnName(givenName);
  const assignment = await ownFolder.assignment();
  if (ownFolder.holdUnder(assignment) === undefined) {
    printNote(`Host ${name} is not held.`);
    return;
  }

  const changes = assignment ? await previewAssignment(assignment) : [];
  await previewAndLiftHold(name, changes, options, () =>
    ownFolder.keepLocalHold({ hold: undefined, liftedHold: assignment?.hold?.id ?? "" }),
  );
}
