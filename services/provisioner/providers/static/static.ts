import { conditionOf, READY } from "../../../../libs/api/conditions.js";
import {
  type DescribeResponse,
  type Host,
  type HostLoan,
  Instance,
  type InstanceSpec,
} from "../../../../libs/api/index.js";
import { hostLoanKind, kinds, referenceTo, type Whole } from "../../../../libs/api/kinds.js";
import { hasLabels } from "../../../../libs/api/labels.js";
import { type Backend, ProviderError } from "../../../../libs/backends/backend.js";
import { sleep } from "../../../../libs/base/waiting.js";
import { isConnected, isUnused, zoneIn } from "../../../../libs/model/machine/spare-hosts.js";
import { retryConflicts, type Store } from "../../../../libs/store/store.js";
import { create, requestDeletion, update } from "../../../../libs/store/writes.js";

/** After this long, a return that has not finished is reported with its host's own words, and waited for again. */
const RETURN_PATIENCE_MS = 20_000;

/** Lends enrolled hosts to the machines of the same names. A loan is its instance; the hub carries it out. */
export class StaticBackend implements Backend {
  readonly #store: Store;
  readonly #project: string;
  readonly #owner: string;

  constructor(store: Store, project: string, owner: string) {
    this.#store = store;
    this.#project = project;
    this.#owner = owner;
  }

  async describe(): Promise<DescribeResponse> {
    return { zones: [], resourceKinds: [] };
  }

  start({ name, machineUid, hostLabels }: InstanceSpec): Promise<Instance> {
    return retryConflicts(async () => {
      const host = await this.#store.get(kinds.host, this.#project, name);
      const loan = await this.#store.get(hostLoanKind, this.#project, name);
      if (host === undefined) throw new ProviderError("Unreachable", `no host named ${name} has enrolled yet`);
      if (loan?.spec.machineUid !== machineUid || loan.spec.owner !== this.#owner || loan.spec.returning) {
        await this.#lend(host, loan, machineUid, hostLabels);
      }
      const { addresses = [], architecture } = host.status.facts ?? {};
      return Instance.fromPartial({
        id: name,
        machineUid,
        addresses,
        zone: zoneIn(host.metadata.labels),
        hardware: { architecture },
      });
    });
  }

  async list(): Promise<Instance[]> {
    return (await this.#loans()).map(({ metadata, spec }) =>
      Instance.fromPartial({ id: metadata.name, machineUid: spec.machineUid }),
    );
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const name = await this.#edit(machineUid, (loan) =>
      update(hostLoanKind, loan, { spec: { ...loan.spec, returning: true } }),
    );
    const untilMs = performance.now() + RETURN_PATIENCE_MS;
    while (name && (await this.#store.get(hostLoanKind, this.#project, name))?.spec.machineUid === machineUid) {
      const host = await this.#store.get(kinds.host, this.#project, name);
      if (host && !isConnected(host))
        throw new ProviderError(
          "Unreachable",
          `the agent on ${name} does not answer, so what oakum did there is not undone`,
        );
      if (host && performance.now() > untilMs)
        throw new ProviderError(
          "DeleteError",
          `${name} is still being put back as it was: ${conditionOf(host, READY)?.message}`,
        );
      await sleep(250, signal);
      signal.throwIfAborted();
    }
  }

  async keep(machineUid: string): Promise<void> {
    await this.#edit(machineUid, (loan) => requestDeletion(hostLoanKind, loan));
  }

  async #lend(
    host: Whole<Host>,
    loan: Whole<HostLoan> | undefined,
    machineUid: string,
    labels: Record<string, string>,
  ): Promise<void> {
    const { name, project } = host.metadata;
    if (host.metadata.owner || !hasLabels(host.metadata.labels, labels))
      throw new ProviderError("InvalidConfiguration", `the host ${name} is not one that hostSelector chooses`);
    if (loan || !isUnused(host))
      throw new ProviderError("Unreachable", `${name} is still on loan to an earlier machine`);
    if (!isConnected(host)) throw new ProviderError("Unreachable", `the agent on ${name} does not answer`);
    const metadata = { name, project, owner: referenceTo(kinds.host, host) };
    await this.#store.commit({
      writes: [create(hostLoanKind, { metadata, spec: { owner: this.#owner, machineUid } })],
    });
  }

  async #loans(): Promise<Whole<HostLoan>[]> {
    return (await this.#store.all(hostLoanKind, this.#project)).filter(({ spec }) => spec.owner === this.#owner);
  }

  /** Resolves to the host's name, if the machine has one. */
  #edit(
    machineUid: string,
    change: (loan: Whole<HostLoan>) => ReturnType<typeof update<Whole<HostLoan>>>,
  ): Promise<string | undefined> {
    return retryConflicts(async () => {
      const loan = (await this.#loans()).find(({ spec }) => spec.machineUid === machineUid);
      if (loan) await this.#store.commit({ writes: [change(loan)] });
      return loan?.metadata.name;
    });
  }
}
