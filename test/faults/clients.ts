// Writers and watchers that go on through every fault, and record what they see.
import { status } from "@grpc/grpc-js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { sleep, stopper, withDeadline } from "../../libs/base/waiting.js";

const LABELS = { recorded: "yes" };
const PATH = "/etc/mark";
/** So that a watcher that stops reading soon fills its stream's buffers. */
const PADDING = " ".repeat(2_000);

const seenAs = ({ metadata, spec }) => ({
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
  /** The watchers that do not read just now. */
  stalled = new Set();
  /** Refusals other than those that say to try again. */
  unexpectedErrors = [];
  #writing = stopper();
  #watching = stopper();
  #writers = [];
  #watchers = [];

  #note(error) {
    if (![status.UNAVAILABLE, status.ABORTED, status.DEADLINE_EXCEEDED].includes(error.code))
      this.unexpectedErrors.push(`${status[error.code]}: ${error.message}`);
  }

  addWriter(name, api, names) {
    const write = async () => {
      for (let count = 1; !this.#writing.signal.aborted; count++) {
        const sent = { names, mark: `${name}-${count}` };
        this.writes.push(sent);
        try {
          const resources = names.map((each) => profileOf(each, sent.mark));
          sent.generation = (await api.apply({ resources, matchGenerations: false })).results[0].generation;
          await sleep(50);
        } catch (error) {
          this.#note(error);
          await sleep(200);
        }
      }
    };
    this.#writers.push(write());
  }

  /** It resumes at the next of `apis` whenever its stream ends, and ends it itself after `stayMs`. */
  addWatcher(name, apis, resumeToken, stayMs = Number.POSITIVE_INFINITY) {
    this.watches[name] = [];
    const read = async (api, signal) => {
      const watch = { project: "", labelSelector: "recorded=yes", resumeToken };
      for await (const message of api.watchResources({ kinds: ["HostProfile"], watch }, signal)) {
        resumeToken = message.resumeToken;
        const changes = message.changed.map(({ kind }) => seenAs(kind.value));
        if (changes.length > 0) this.watches[name].push({ revision: Number(resumeToken.split(".")[1]), changes });
        while (this.stalled.has(name)) await sleep(50);
      }
    };
    const follow = async () => {
      for (let turn = 0; !this.#watching.signal.aborted; turn++) {
        await withDeadline(this.#watching.signal, stayMs, (signal) => read(apis[turn % apis.length], signal)).catch(
          (error) => this.#note(error),
        );
        await sleep(100);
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
    const stored = (await oakum.list("hostprofiles", "-l", "recorded=yes")).map(seenAs);
    return { writes: this.writes, watches: this.watches, stored };
  }
}
