import { status } from "@grpc/grpc-js";
import type { Machine, Project } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import type { VolumeRecord } from "../../../libs/model/machine/volume-records.js";
import { isName } from "../../../libs/model/manifest/field.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import { existingProject, getResource } from "../../../libs/server/resources/reads.js";
import type { Store } from "../../../libs/store/store.js";
import { changesAnything } from "../../../libs/store/writes.js";
import type { MachineEdit } from "../edits/edit.js";
import { atRevision } from "../machines/records.js";

export function denied(message: string): ApiError {
  return new ApiError(status.PERMISSION_DENIED, "NOT_ALLOWED", message);
}

/**
 * Reads and writes the machines of one project for one caller. A user may use all of them, a service those that are not
 * containers, and an agent its own machine and the containers on it.
 */
export class MachineAccess {
  readonly project: string;
  /** The caller's own machine, if the caller is an agent and its host has one. */
  readonly ownMachine: Whole<Machine> | undefined;
  readonly #store: Store;
  readonly #call: Call;

  private constructor(store: Store, call: Call, project: string, ownMachine: Whole<Machine> | undefined) {
    this.#store = store;
    this.#call = call;
    this.project = project;
    this.ownMachine = ownMachine;
  }

  /** Rejects if the project does not exist, or if the caller is an agent of another project or of a deleted host. */
  static async of(store: Store, call: Call, project = ""): Promise<MachineAccess> {
    const { caller } = call;
    if (caller?.type !== "agent")
      return new MachineAccess(store, call, await existingProject(store, project), undefined);

    if (project !== "" && project !== caller.project) throw denied("an agent reaches only its own project");
    const host = await store.get(kinds.host, caller.project, caller.name);
    if (host?.metadata.uid !== caller.uid) {
      throw new ApiError(status.PERMISSION_DENIED, "HOST_GONE", "this agent's host has been deleted");
    }
    const namesake = await store.get(kinds.machine, caller.project, caller.name);
    const ownMachine = namesake?.metadata.uid === machineUidOf(host) ? namesake : undefined;
    return new MachineAccess(store, call, caller.project, ownMachine);
  }

  /** Whether the caller may use this machine. */
  covers({ metadata, spec }: Whole<Machine>): boolean {
    const callerType = this.#call.caller?.type;
    if (callerType === "user") return true;
    if (callerType !== "agent") return spec.container === undefined;
    if (this.ownMachine === undefined) return false;
    return metadata.uid === this.ownMachine.metadata.uid || spec.container?.host === this.ownMachine.metadata.name;
  }

  /** Reads a machine that the caller may use. An agent cannot tell a missing machine from one that is another's. */
  async machine(name: string): Promise<Whole<Machine>> {
    const { caller, actor } = this.#call;
    const machine = isName(name) ? await this.#store.get(kinds.machine, this.project, name) : undefined;
    if (machine && this.covers(machine)) return machine;

    const isAgentAskingForAnother = caller?.type === "agent" && name !== caller.name;
    if (machine || !isName(name) || isAgentAskingForAnother) {
      throw denied(`${actor} cannot use a machine named ${quote(name)}`);
    }
    const message = `there is no Machine named ${quote(name)}; \`oakum get machines\` lists them`;
    throw new ApiError(status.NOT_FOUND, "NOT_FOUND", message);
  }

  /** Does what `machine` does, and also rejects if the machine is not a container. */
  async container(name: string): Promise<Whole<Machine>> {
    const machine = await this.machine(name);
    if (machine.spec.container === undefined) {
      throw failedPrecondition("NOT_A_CONTAINER", `the machine ${name} is not a container`);
    }
    return machine;
  }

  readProject(): Promise<Whole<Project>> {
    return getResource(this.#store, kinds.project, { project: "", name: this.project });
  }

  /** Resolves to the names of the containers on a machine. */
  async containersOn(machine: Whole<Machine>): Promise<string[]> {
    const users = await this.#store.users(kinds.machine, machine);
    return users.map(({ name }) => name);
  }

  async volumesOf({ metadata }: Whole<Machine>): Promise<VolumeRecord[]> {
    const volumes = await this.#store.all(kinds.volume, metadata.project);
    return volumes.filter((volume) => volume.status.machine === metadata.name);
  }

  /** Stores an edit, and resolves to the machine as it then is, or to undefined if the edit has removed it. */
  async commit({ writes, events }: MachineEdit): Promise<Machine | undefined> {
    const [{ op, resource }] = writes;
    if (!writes.some(changesAnything)) return resource;

    // The guards come first, because they need the machine to still exist.
    const guards = writes.filter((write) => write.op === "unused");
    const changes = writes.filter((write) => write.op !== "unused");
    // Whatever a user writes gets an event. Agents and services report too often for that.
    const { caller, actor, method } = this.#call;
    const needsEvent = events.length === 0 && caller?.type === "user";
    const edited = { subject: referenceTo(kinds.machine, resource), reason: "Edited", message: `by ${method}` };
    const revision = await this.#store.commit({
      writes: [...guards, ...changes],
      events: needsEvent ? [edited] : events,
      actor,
    });

    if (op === "remove") return undefined;
    return op === "keep" ? resource : atRevision(resource, revision);
  }
}
