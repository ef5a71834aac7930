import { readFileSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import type { HubAddress } from "../../../libs/api/index.js";
import { Assignment, type Hold, HostProfileSpec, HostSpec } from "../../../libs/api/index.js";
import { codeOf } from "../../../libs/base/errors.js";
import { readJson, replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { inForce } from "../../../libs/model/profile/holds.js";
import type { Credentials } from "../../../libs/pki/identity.js";
import type { Hardware } from "../shared/hardware.js";

/** `hardware` is that of the machine on which the hub last accepted it, and `hubs` are those that it was last told of. */
export type AgentIdentity = Credentials & Readonly<{ host: string; hardware: Hardware; hubs?: readonly HubAddress[] }>;

/** A hold placed on the host itself, and the id of one from the hub that was lifted there. */
export type LocalHold = Pick<HostSpec, "hold" | "liftedHold">;

/** What the agent keeps across restarts, besides its drivers' notes. */
export class StateFolder {
  readonly path: string;
  /** Only commands on the host write it, so the agent and they never race. */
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

  async permitted(): Promise<HostProfileSpec | undefined> {
    const bytes = await unlessMissing(readFile(join(this.path, "permitted.binpb")));
    return bytes && HostProfileSpec.decode(bytes);
  }

  keepPermitted(state: HostProfileSpec): Promise<void> {
    return replaceFile(join(this.path, "permitted.binpb"), HostProfileSpec.encode(state).finish());
  }

  /** They belonged to the Host that the agent was before. */
  async forgetStates(): Promise<void> {
    for (const name of ["assignment.binpb", "permitted.binpb", "loan.binpb"])
      await rm(join(this.path, name), { force: true });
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

  /** Either side can lift the other's hold, by its id. */
  holdUnder(assignment: Assignment | undefined): Hold | undefined {
    const local = this.localHold();
    const standing = (hold: Hold | undefined, lifted: string | undefined): Hold | undefined =>
      hold?.id === lifted ? undefined : inForce(hold, Date.now());
    return standing(local.hold, assignment?.liftedHold) ?? standing(assignment?.hold, local.liftedHold);
  }
}
