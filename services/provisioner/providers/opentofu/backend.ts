import { randomBytes } from "node:crypto";
import {
  DescribeResponse,
  Instance,
  type InstanceSpec,
  OpenTofuSettings,
  type SecretKey,
} from "../../../../libs/api/index.js";
import { kinds, openTofuStateKind, referenceTo } from "../../../../libs/api/kinds.js";
import { type Backend, ProviderError } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { listSome } from "../../../../libs/base/text.js";
import type { KeyedLimiter } from "../../../../libs/base/waiting.js";
import { machineUidOf } from "../../../../libs/model/machine/records.js";
import type { ProviderAccess } from "../driver.js";
import { type InitialisedModule, ModuleCache } from "./module-cache.js";
import { type ModuleFiles, readModule } from "./module-files.js";
import { findIgnoredInputs, findInterfaceProblems, inputsOf, valuesFor } from "./module-interface.js";
import { describeFailure, errorsIn, plannedCreates, wasInterrupted } from "./output.js";
import { type CommandResult, PLAN_FILE, RunFolder } from "./run-folder.js";
import { type RunContext, Runs } from "./runs.js";
import { emptyState, withEncryption } from "./state-file.js";
import {
  describeUntracked,
  removeState,
  type Setup,
  type State,
  type StateKey,
  sealSetup,
  stateNameOf,
  unsealSetup,
} from "./states.js";
import { cleanEnvironment, type Environment, locateProgram, type Tofu } from "./tofu.js";

/** The present values of the Provider's Secrets. */
type Secrets = Readonly<{ environment: Environment; variables: Environment }>;

/** `queues` lets one call for a machine wait for another of this process. `timeoutMs` is the limit of one call. */
export type BackendOptions = Readonly<{ context: RunContext; queues: KeyedLimiter; timeoutMs: number }>;

const PASSPHRASE_BYTES = 32;
/** tofu reports with these that a value breaks a variable's type or its `validation`. */
const INVALID_VALUE = /^Invalid value for (input )?variable$/;

function describeEnding(command: string, { output, ending }: CommandResult, tofu: Tofu, signal: AbortSignal): string {
  if (signal.aborted) return `tofu ${command} was interrupted: ${messageOf(signal.reason)}`;
  if (wasInterrupted(output)) return `tofu ${command} was interrupted`;
  if (ending?.startsWith("SIG")) return `tofu ${command} was killed by ${ending}`;
  return `tofu ${command} failed: ${describeFailure(output, tofu.secrets)}`;
}

/** tofu's errors are text, which does not say whether a zone is full. So another zone is always worth a try. */
function startError(command: string, result: CommandResult, tofu: Tofu, signal: AbortSignal): ProviderError {
  const message = describeEnding(command, result, tofu, signal);
  const isInvalid = errorsIn(result.output).some(({ summary }) => INVALID_VALUE.test(summary));
  return isInvalid
    ? new ProviderError("InvalidConfiguration", message)
    : new ProviderError("CreateError", message, true);
}

/**
 * Makes each machine an instance of the Provider's module. An apply always starts from an empty state, and a state is
 * only ever destroyed afterwards, so no edit of the module or the Provider can change or replace an instance.
 */
export class OpenTofuBackend implements Backend {
  readonly #access: ProviderAccess;
  readonly #settings: OpenTofuSettings;
  readonly #context: RunContext;
  readonly #queues: KeyedLimiter;
  readonly #timeoutMs: number;
  readonly #modules: ModuleCache;
  readonly #runs: Runs;

  constructor(access: ProviderAccess, { context, queues, timeoutMs }: BackendOptions) {
    this.#access = access;
    this.#settings = access.provider.spec.opentofu ?? OpenTofuSettings.create();
    this.#context = context;
    this.#queues = queues;
    this.#timeoutMs = timeoutMs;
    this.#modules = new ModuleCache(context.dataDir, this.#settings.providerMirror);
    this.#runs = new Runs(context);
  }

  async describe(signal: AbortSignal): Promise<DescribeResponse> {
    const module = await this.#checkModule(await readModule(this.#settings.module), await this.#readSecrets(), signal);
    await this.#modules.validate(module, signal);
    return DescribeResponse.create();
  }

  start(spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    return this.#withState(spec.machineUid, async (key, state) => {
      if (state?.status.instance && !state.status.destroying) return state.status.instance;
      if (state) await this.#discardUnfinished(state, signal);
      return this.#apply(key, spec, signal);
    });
  }

  /** Lists the stored states. It does not ask the cloud, and so does not notice an instance that was deleted there. */
  async list(): Promise<Instance[]> {
    const states = await this.#context.store.all(openTofuStateKind, this.#access.provider.metadata.project);
    return states
      .filter(({ spec }) => spec.owner === this.#access.owner)
      .map(({ spec: { machine, zone }, status }) => {
        const machineUid = machine?.uid ?? "";
        return status.instance ?? Instance.fromPartial({ id: `unfinished-${machineUid}`, machineUid, zone });
      });
  }

  stop(machineUid: string, signal: AbortSignal): Promise<void> {
    return this.#withState(machineUid, async (_, state) => state && this.#destroy(state, signal));
  }

  #withState<T>(machineUid: string, work: (key: StateKey, state: State | undefined) => Promise<T>): Promise<T> {
    const { provider, owner } = this.#access;
    const key = { project: provider.metadata.project, name: stateNameOf(owner, machineUid) };
    return this.#queues.run(key.name, 1, async () => work(key, await this.#runs.settle(key)));
  }

  async #readSecrets(): Promise<Secrets> {
    const read = async (keys: Readonly<Record<string, SecretKey>>): Promise<Environment> => {
      const entries = Object.entries(keys).map(async ([name, key]) => [name, await this.#access.readSecret(key)]);
      return Object.fromEntries(await Promise.all(entries));
    };
    const environment = await read(this.#settings.secretEnvironment);
    // Node.js would refuse such a value with an error that quotes it.
    const unusable = Object.keys(environment).find((name) => environment[name]?.includes("\0"));
    if (unusable) throw new Error(`the Secret's value for ${unusable} holds a NUL character; remove that`);
    return { environment, variables: await read(this.#settings.secretVariables) };
  }

  #tofuWith(environment: Environment, secrets: Secrets): Tofu {
    return {
      program: locateProgram(this.#settings.program),
      environment: cleanEnvironment(this.#context.dataDir, { ...environment, ...secrets.environment }),
      secrets: [...Object.values(secrets.environment), ...Object.values(secrets.variables)],
    };
  }

  /** Initialises the Provider's present module, and rejects unless it fits. */
  async #checkModule(files: ModuleFiles, secrets: Secrets, signal: AbortSignal): Promise<InitialisedModule> {
    const module = await this.#modules.initialise(this.#tofuWith(this.#settings.environment, secrets), files, signal);
    const problems = findInterfaceProblems(module.declared, this.#settings);
    if (problems.length === 0) return module;
    const numbered = problems.map((problem, index) => (problems.length > 1 ? `(${index + 1}) ${problem}` : problem));
    throw new Error(`the module ${this.#settings.module} does not fit: ${numbered.join(" ")}`);
  }

  /** Destroys what an earlier start has left, unless that start may have left more, or its host is in use. */
  async #discardUnfinished(state: State, signal: AbortSignal): Promise<void> {
    const { resources, untracked } = state.status;
    if (untracked.length > 0) throw new ProviderError("StartInterrupted", describeUntracked(state));

    const { project = "", name = "", uid } = state.spec.machine ?? {};
    const host = await this.#context.store.get(kinds.host, project, name);
    if (host && machineUidOf(host) === uid) {
      const message = `tofu apply did not finish, but its host has enrolled; a retry destroys ${listSome(resources)}`;
      throw new ProviderError("StartInterrupted", message);
    }
    await this.#destroy(state, signal);
  }

  /** Resolves to all that a new instance is made from. */
  async #prepareApply(spec: InstanceSpec, signal: AbortSignal): Promise<[Setup, InitialisedModule]> {
    const { module: folder, variables, environment } = this.#settings;
    const files = await readModule(folder);
    const secrets = await this.#readSecrets();
    const module = await this.#checkModule(files, secrets, signal);

    const inputs = inputsOf(spec);
    const ignored = findIgnoredInputs(inputs, module.declared);
    if (ignored.length > 0) {
      const message = `the module ${folder} would ignore ${ignored.join(", ")}; declare each as a variable, and use it`;
      throw new ProviderError("InvalidConfiguration", message);
    }
    const setup = {
      passphrase: randomBytes(PASSPHRASE_BYTES).toString("hex"),
      files,
      lock: module.lock,
      inputs,
      variables: { ...variables, ...secrets.variables },
      environment,
      secrets: [spec.boot?.userData ?? "", spec.boot?.joinToken ?? "", ...Object.values(secrets.variables)],
    };
    return [setup, module];
  }

  #newState(key: StateKey, spec: InstanceSpec, setup: Setup): State {
    const { provider, owner } = this.#access;
    const machine = { kind: kinds.machine.name, project: spec.project, name: spec.name, uid: spec.machineUid };
    const sealedSetup = sealSetup(this.#context.installation.keyring, key, setup);
    return openTofuStateKind.complete({
      metadata: { ...key, owner: referenceTo(kinds.provider, provider) },
      spec: { owner, machine, zone: spec.zone, sealedSetup },
    });
  }

  async #apply(key: StateKey, spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    const [setup, module] = await this.#prepareApply(spec, signal);
    const state = this.#newState(key, spec, setup);
    const variables = valuesFor(module.declared, setup.inputs, setup.variables);
    const timeoutMs = this.#timeoutMs;

    return this.#inRunFolder(state, setup, module, async (folder, tofu) => {
      // The plan is stored before anything is made, so that it can be reported even if this machine is lost.
      const planning = { name: "plan", flags: [`-out=${PLAN_FILE}`], variables } as const;
      const plan = await folder.execute(tofu, planning, Date.now() + timeoutMs, signal);
      if (plan.ending !== "0" || signal.aborted) throw startError("plan", plan, tofu, signal);

      const command = { name: "apply", flags: [PLAN_FILE], variables } as const;
      const creates = plannedCreates(plan.output);
      const outcome = await this.#runs.run({ state, folder, tofu, command, creates, timeoutMs }, signal);
      if (outcome.state?.status.instance) return outcome.state.status.instance;
      if (outcome.state?.status.untracked.length)
        throw new ProviderError("StartInterrupted", describeUntracked(outcome.state));
      if (outcome.outputProblem) throw new ProviderError("InvalidConfiguration", outcome.outputProblem);
      throw startError("apply", outcome, tofu, signal);
    });
  }

  /**
   * Resolves to what an instance is destroyed with. With settings that lead to another region, tofu would find nothing
   * and report success, so only the Secrets are the present ones, unless the Provider asks for more.
   */
  async #prepareDestroy(state: State, signal: AbortSignal): Promise<[Setup, InitialisedModule]> {
    const original = unsealSetup(this.#context.installation.keyring, state);
    const { destroyWithPresentSettings: usesPresent, module: folder } = this.#settings;
    const { variables, environment } = usesPresent ? this.#settings : original;
    const secrets = await this.#readSecrets();
    const tofu = this.#tofuWith(environment, secrets);
    const module = usesPresent
      ? await this.#modules.initialise(tofu, await readModule(folder), signal)
      : await this.#modules.initialise(tofu, original.files, signal, original.lock);
    return [{ ...original, variables: { ...variables, ...secrets.variables } }, module];
  }

  async #destroy(state: State, signal: AbortSignal): Promise<void> {
    if (state.status.resources.length === 0) {
      await this.#context.store.commit(removeState(state));
      return;
    }
    const [setup, module] = await this.#prepareDestroy(state, signal);
    const variables = valuesFor(module.declared, setup.inputs, setup.variables);
    await this.#inRunFolder(state, setup, module, async (folder, tofu) => {
      const command = { name: "apply", flags: ["-destroy", "-auto-approve"], variables } as const;
      const request = { state, folder, tofu, command, creates: undefined, timeoutMs: this.#timeoutMs };
      const outcome = await this.#runs.run(request, signal);
      if (outcome.state === undefined) return;
      const left = listSome(outcome.state.status.resources);
      throw new ProviderError(
        "DeleteError",
        `${describeEnding("destroy", outcome, tofu, signal)}; it has left ${left}`,
      );
    });
  }

  async #inRunFolder<T>(
    state: State,
    { passphrase, secrets }: Setup,
    module: InitialisedModule,
    work: (folder: RunFolder, tofu: Tofu) => Promise<T>,
  ): Promise<T> {
    const tofu = withEncryption({ ...module.tofu, secrets: [...module.tofu.secrets, ...secrets] }, passphrase);
    const folder = new RunFolder(this.#context.dataDir);
    try {
      const { encryptedState } = state.status;
      await folder.create(module.files, encryptedState.length > 0 ? encryptedState : await emptyState(tofu));
      return await work(folder, tofu);
    } finally {
      // A folder with a label may hold a result that is not in the store yet.
      if ((await folder.readLabel()) === undefined) await folder.remove();
      await folder.unlock();
    }
  }
}
