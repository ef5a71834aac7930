import { readFileSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { Assignment, type Hold, HostProfileSpec, HostSpec, type HubAddress } from "../../../libs/api/index.js";
import { codeOf } from "../../../libs/base/errors.js";
import { readJson, replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { inForce } from "../../../libs/model/profile/holds.js";
import type { Credentials } from "../../../libs/pki/identity.js";
import type { Hardware } from "../shared/hardware.js";

export type AgentIdentity = Credentials &
  Readonly<{
    host: string;
    /** The hardware of the machine on which the hub last accepted this identity. */
    hardware: Hardware;
    /** The hubs of the last welcome. */
    hubs?: readonly HubAddress[];
  }>;

/** A hold placed on the host itself, and the id of one from the hub that was lifted there. */
export type LocalHold = Pick<HostSpec, "hold" | "liftedHold">;

function holdUnlessLifted(hold: Hold | undefined, liftedId: string | undefined): Hold | undefined {
  return hold?.id === liftedId ? undefined : inForce(hold, Date.now());
}

/** The files that the agent keeps across restarts, besides its drivers' notes. */
export class StateFolder {
  readonly path: string;
  /** Only commands on the host write this file, so they never race with the agent. */
  readonly holdPath: string;

  constructor(path: string) {
    this.path = path;
    this.holdPath = join(path, "hold.binpb");
  }

  identity(): Promise<AgentIdentity | undefined> {
    return readJson(join(this.path, "identity.json"));
  }

  keepIdentity(identity: AgentIdentity): Promise<void> {
    return replaceFile(join(this.path, "identity.json"), JSON.stringify(identity));
  }

  async assignment(): Promise<Assignment | undefined> {
    const bytes = await unlessMissing(readFile(join(this.path, "assignment.binpb")));
    return bytes && Assignment.decode(bytes);
  }

  keepAssignment(assignment: Assignment): Promise<void> {
    return replaceFile(join(this.path, "assignment.binpb"), Assignment.encode(assignment).finish());
  }

  /** Reads the last state that was permitted. */
  async permitted(): Promise<HostProfileSpec | undefined> {
    const bytes = await unlessMissing(readFile(join(this.path, "permitted.binpb")));
    return bytes && HostProfileSpec.decode(bytes);
  }

  keepPermitted(state: HostProfileSpec): Promise<void> {
    return replaceFile(join(this.path, "permitted.binpb"), HostProfileSpec.encode(state).finish());
  }

  /** Removes the states of the Host that the agent was before it enrolled again. */
  async forgetStates(): Promise<void> {
    for (const name of ["assignment.binpb", "permitted.binpb", "loan.binpb"]) {
      await rm(join(this.path, name), { force: true });
    }
  }

  localHold(): LocalHold {
    try {
      return HostSpec.decode(readFileSync(this.holdPath));
    } catch (error) {
      if (codeOf(error) === "ENOENT") return HostSpec.create();
      throw error;
    }
  }

  keepLocalHold(hold: LocalHold): Promise<void> {
    return replaceFile(this.holdPath, HostSpec.encode(HostSpec.fromPartial(hold)).finish());
  }

  /** Returns the hold in force, whether it was placed on the host or at the hub. Each side can lift the other's. */
  holdUnder(assignment: Assignment | undefined): Hold | undefined {
    const local = this.localHold();
    return holdUnlessLifted(local.hold, assignment?.liftedHold) ?? holdUnlessLifted(assignment?.hold, local.liftedHold);
  }
}
