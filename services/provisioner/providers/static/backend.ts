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
import type { Write } from "../../../../libs/store/writes.js";
import { create, requestDeletion, update } from "../../../../libs/store/writes.js";

/**
 * A return that has not finished after this long is reported with the host's own status, and is then waited for again.
 */
const RETURN_TIMEOUT_MS = 20_000;
const RETURN_POLL_MS = 250;

/**
 * Lends each enrolled host to the machine of the same name. A HostLoan record stands for the machine's instance. The
 * hub acts on that record: it gives the host to the machine, and puts it back as it was when the loan is returned.
 */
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
      const isLent = loan?.spec.machineUid === machineUid && loan.spec.owner === this.#owner && !loan.spec.returning;
      if (!isLent) await this.#lend(host, loan, machineUid, hostLabels);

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
    const loans = await this.#loans();
    return loans.map(({ metadata, spec }) => Instance.fromPartial({ id: metadata.name, machineUid: spec.machineUid }));
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    const hostName = await this.#editLoan(machineUid, (loan) =>
      update(hostLoanKind, loan, { spec: { ...loan.spec, returning: true } }),
    );
    if (hostName) await this.#waitForReturn(hostName, machineUid, signal);
  }

  /** The hub deletes the loan once the agent has undone what oakum did on the host. */
  async #waitForReturn(name: string, machineUid: string, signal: AbortSignal): Promise<void> {
    const deadlineMs = performance.now() + RETURN_TIMEOUT_MS;
    for (;;) {
      const loan = await this.#store.get(hostLoanKind, this.#project, name);
      if (loan?.spec.machineUid !== machineUid) return;

      const host = await this.#store.get(kinds.host, this.#project, name);
      if (host && !isConnected(host)) {
        const message = `the agent on ${name} does not answer, so what oakum did there is not undone`;
        throw new ProviderError("Unreachable", message);
      }
      if (host && performance.now() > deadlineMs) {
        const message = `${name} is still being put back as it was: ${conditionOf(host, READY)?.message}`;
        throw new ProviderError("DeleteError", message);
      }
      await sleep(RETURN_POLL_MS, signal);
      signal.throwIfAborted();
    }
  }

  /** Ends the loan without a return, so that the host is left as it is. */
  async keep(machineUid: string): Promise<void> {
    await this.#editLoan(machineUid, (loan) => requestDeletion(hostLoanKind, loan));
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
    const loans = await this.#store.all(hostLoanKind, this.#project);
    return loans.filter(({ spec }) => spec.owner === this.#owner);
  }

  /** Changes the machine's loan, if it has one, and resolves to the name of that loan's host. */
  #editLoan(
    machineUid: string,
    change: (loan: Whole<HostLoan>) => Write<Whole<HostLoan>>,
  ): Promise<string | undefined> {
    return retryConflicts(async () => {
      const loan = (await this.#loans()).find(({ spec }) => spec.machineUid === machineUid);
      if (loan) await this.#store.commit({ writes: [change(loan)] });
      return loan?.metadata.name;
    });
  }
}
