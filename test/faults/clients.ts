// Writers and watchers that go on through every fault, and record what they see.
import { status } from "@grpc/grpc-js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { sleep, stopper, withDeadline } from "../../libs/base/waiting.js";

const LABELS = { recorded: "yes" };
const PATH = "/etc/mark";
/** Each write is padded, so that a watcher that stops reading soon fills its stream's buffers. */
const PADDING = " ".repeat(2_000);

const WRITE_PAUSE_MS = 50;
const RETRY_WRITE_MS = 200;
const RETRY_WATCH_MS = 100;
const STALL_POLL_MS = 50;
const RETRYABLE_CODES = [status.UNAVAILABLE, status.ABORTED, status.DEADLINE_EXCEEDED];

const toChange = ({ metadata, spec }) => ({
  name: metadata.name,
  generation: metadata.generation,
  mark: spec.files[PATH].content.trim(),
});

function profileOf(name, mark) {
  const draft = { metadata: { name, labels: LABELS }, spec: { files: { [PATH]: { content: mark + PADDING } } } };
  return toResource({ kind: kinds.hostProfile, resource: kinds.hostProfile.complete(draft) });
}

export class Clients {
  writes = [];
  watches = {};
  /** The names of the watchers that have stopped reading for now. */
  stalled = new Set();
  /** The errors whose codes do not say to retry. */
  unexpectedErrors = [];
  #writing = stopper();
  #watching = stopper();
  #writers = [];
  #watchers = [];

  #recordError(error) {
    if (!RETRYABLE_CODES.includes(error.code)) this.unexpectedErrors.push(`${status[error.code]}: ${error.message}`);
  }

  /** Starts a writer that keeps putting a new mark into all the profiles in `names`, in one apply. */
  addWriter(name, api, names) {
    const write = async () => {
      for (let count = 1; !this.#writing.signal.aborted; count++) {
        const sent = { names, mark: `${name}-${count}` };
        this.writes.push(sent);
        try {
          const resources = names.map((each) => profileOf(each, sent.mark));
          sent.generation = (await api.apply({ resources, matchGenerations: false })).results[0].generation;
          await sleep(WRITE_PAUSE_MS);
        } catch (error) {
          this.#recordError(error);
          await sleep(RETRY_WRITE_MS);
        }
      }
    };
    this.#writers.push(write());
  }

  /**
   * Starts a watcher that resumes at the next of `apis` whenever its stream ends. It ends each stream after
   * `maxStreamMs`.
   */
  addWatcher(name, apis, resumeToken, maxStreamMs = Number.POSITIVE_INFINITY) {
    this.watches[name] = [];
    const read = async (api, signal) => {
      const watch = { project: "", labelSelector: "recorded=yes", resumeToken };
      for await (const message of api.watchResources({ kinds: ["HostProfile"], watch }, signal)) {
        resumeToken = message.resumeToken;
        const changes = message.changed.map(({ kind }) => toChange(kind.value));
        if (changes.length > 0) this.watches[name].push({ revision: Number(resumeToken.split(".")[1]), changes });
        while (this.stalled.has(name)) await sleep(STALL_POLL_MS);
      }
    };

    const follow = async () => {
      for (let attempt = 0; !this.#watching.signal.aborted; attempt++) {
        await withDeadline(this.#watching.signal, maxStreamMs, (signal) =>
          read(apis[attempt % apis.length], signal),
        ).catch((error) => this.#recordError(error));
        await sleep(RETRY_WATCH_MS);
      }
    };
    this.#watchers.push(follow());
  }

  async stopWriting() {
    this.#writing.abort();
    await Promise.all(this.#writers);
  }

  async stop() {
    this.stalled.clear();
    this.#watching.abort();
    await Promise.all([this.stopWriting(), ...this.#watchers]);
  }

  async history(oakum) {
    const stored = (await oakum.list("hostprofiles", "-l", "recorded=yes")).map(toChange);
    return { writes: this.writes, watches: this.watches, stored };
  }
}
