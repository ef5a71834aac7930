import type { DescribeResponse, Instance, InstanceSpec, ProviderResource } from "../../../../libs/api/index.js";
import { type Backend, ProviderError, type Resources } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { deleteBalancer, ensureBalancer } from "./balancers.js";
import { type AccessKey, type Connection, connectionFor, forgetConnection } from "./connection.js";
import { invalid } from "./errors.js";
import { checkInstanceTypes } from "./instance-types.js";
import { listInstances, readConsole, stopInstance } from "./instances.js";
import { checkGroups, deleteMachinesGroup, listBalancerIds } from "./security-groups.js";
import type { Account, Session } from "./session.js";
import { startInstance } from "./start-instance.js";
import { findNetwork, findZones } from "./subnets.js";
import { deleteVolume, ensureVolume, listVolumeIds } from "./volumes.js";

function ensureResource(aws: Session, { kind, id, name, volume, balancer }: ProviderResource): Promise<string> {
  if (volume) return ensureVolume(aws, id, name, volume);
  if (balancer) return ensureBalancer(aws, id, name, balancer);
  throw invalid(`an aws Provider makes no ${kind}s`);
}

/** EC2 instances, EBS volumes and network load balancers in one VPC. */
export class AwsBackend implements Backend {
  readonly #account: Account;
  readonly #connection: Connection;

  readonly resources: Resources = {
    ensure: (resource, _dependencies, signal) => this.#call(signal, (aws) => ensureResource(aws, resource)),
    list: (kind, signal) => this.#call(signal, kind === "volume" ? listVolumeIds : listBalancerIds),
    delete: (kind, id, signal) =>
      this.#call(signal, (aws) => (kind === "volume" ? deleteVolume(aws, id) : deleteBalancer(aws, id))),
  };

  constructor({ accessKey, ...account }: Account & Readonly<{ accessKey: AccessKey | undefined }>) {
    this.#account = account;
    this.#connection = connectionFor(account.owner, account.settings, accessKey);
  }

  describe(signal: AbortSignal): Promise<DescribeResponse> {
    return this.#call(signal, async (aws) => {
      const network = await findNetwork(aws);
      await checkGroups(aws, network.vpcId);
      await checkInstanceTypes(aws);
      return { zones: await findZones(aws, network), resourceKinds: ["volume", "balancer"] };
    });
  }

  start(spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    return this.#call(signal, (aws) => startInstance(aws, spec));
  }

  list(signal: AbortSignal): Promise<Instance[]> {
    return this.#call(signal, async (aws) => {
      // Every sweep lists the instances, which makes this the place for a chore that is due now and then.
      await aws.creations.forgetOld(Date.now());
      return listInstances(aws);
    });
  }

  stop(machineUid: string, signal: AbortSignal): Promise<void> {
    return this.#call(signal, (aws) => stopInstance(aws, machineUid));
  }

  readConsole(machineUid: string, signal: AbortSignal): Promise<string> {
    return this.#call(signal, (aws) => readConsole(aws, machineUid));
  }

  /** Deletes the security group of the Provider's machines, unless instances that were kept on purpose still use it. */
  cleanUp(signal: AbortSignal): Promise<void> {
    return this.#call(signal, async (aws) => {
      if ((await listInstances(aws)).length === 0) await deleteMachinesGroup(aws);
      forgetConnection(aws.owner);
    });
  }

  /** Rejects only with a ProviderError, because the provisioner would take any other error for the zone's fault. */
  async #call<T>(abortSignal: AbortSignal, work: (aws: Session) => Promise<T>): Promise<T> {
    try {
      return await work({ ...this.#account, ...this.#connection, options: { abortSignal } });
    } catch (error) {
      throw error instanceof ProviderError ? error : new ProviderError("CreateError", messageOf(error));
    }
  }
}
