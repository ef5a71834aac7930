// Writes and watches through the API, beside kube-apiserver. Neither side runs a controller for what is written.
import { connect } from "node:http2";
import { Outcome, SystemServiceService } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import { eventually } from "../support/basics.js";
import { ThreeServices } from "../support/three-services.js";
import { ApiServer } from "./api-server.js";
import { median, percentile, spread } from "./measures.js";

const WRITERS = 64;
const ROUND_MS = 6_000;
const PATH = "/etc/motd";
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

/** Oakum, with the peer's interface. */
export class Ours extends ThreeServices {
  name = "oakum";

  async start() {
    await super.start(["topology"]);
    const { ca, certificate: cert, key } = this.credentials;
    this.session = connect(`https://${this.addresses.topology}`, { ca, cert, key }).on("error", () => {});
  }

  /** On bare HTTP/2, as for the peer: the writers share the two cores, and a gRPC library would take a third of them. */
  put(name, content) {
    const { path, requestSerialize, responseDeserialize } = SystemServiceService.apply;
    const resource = kinds.hostProfile.complete({ metadata: { name }, spec: { files: { [PATH]: { content } } } });
    const resources = [toResource({ kind: kinds.hostProfile, resource })];
    const frame = Buffer.concat([Buffer.alloc(5), requestSerialize({ resources, matchGenerations: false })]);
    frame.writeUInt32BE(frame.length - 5, 1);
    return new Promise((resolve, reject) => {
      const chunks = [];
      this.session
        .request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" })
        .on("data", (chunk) => chunks.push(chunk))
        .on("error", reject)
        .on("end", () => {
          const [result] = responseDeserialize(Buffer.concat(chunks).subarray(5)).results;
          if (result && result.outcome !== Outcome.UNCHANGED) resolve();
          else reject(new Error(`the write of ${name} was not stored`));
        })
        .end(frame);
    });
  }

  async watch(seen, signal) {
    const request = { kinds: ["HostProfile"], watch: { project: "", labelSelector: "", resumeToken: "" } };
    for await (const { changed } of this.connect().watchResources(request, signal))
      for (const { kind } of changed) seen(kind.value.spec.files[PATH].content);
  }
}

const stamped = () => String(performance.now()).padEnd(1_000, " ");

async function topRate(side) {
  const startedAtMs = performance.now();
  let count = 0;
  await spread(WRITERS, WRITERS, async (writer) => {
    for (; performance.now() - startedAtMs < ROUND_MS; count++) await side.put(`w${writer}`, stamped());
  });
  return count / ((performance.now() - startedAtMs) / 1_000);
}

/** Writes go out on a schedule, and not when the last is answered, so that a stall counts for all that it delays. */
async function watchDelayMs(side, perSecond) {
  const watching = stopper();
  const delays = [];
  const count = Math.floor((perSecond * ROUND_MS) / 1_000);
  const startAtMs = performance.now() + 500;
  const watch = side.watch(
    (text) => Number(text) >= startAtMs && delays.push(performance.now() - Number(text)),
    watching.signal,
  );
  await sleep(510);
  const turns = new Map();
  for (let sent = 0; sent < count; sent++) {
    const earlyMs = startAtMs + 10 + (sent * 1_000) / perSecond - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    const name = `w${sent % WRITERS}`;
    const text = stamped();
    turns.set(
      name,
      (turns.get(name) ?? Promise.resolve()).then(() => side.put(name, text)),
    );
  }
  await Promise.all(turns.values());
  await eventually(() => {
    if (delays.length !== count) throw new Error(`${side.name}'s watcher saw ${delays.length} of ${count} writes`);
  });
  watching.abort();
  await watch;
  return percentile(delays, 0.99);
}

/** The median of each side, with the sides taking turns. */
async function inTurns(sides, measure) {
  const figures = sides.map(() => []);
  for (let round = 0; round < ROUNDS; round++)
    for (const [at, side] of sides.entries()) figures[at].push(await measure(side));
  for (const [at, { name }] of sides.entries()) console.error(`${name}: ${figures[at].map((each) => each.toFixed(1))}`);
  return figures.map(median);
}

export async function writesBench() {
  const sides = [new Ours(), new ApiServer()];
  try {
    await Promise.all([sides[0].start(), sides[1].start()]);
    for (const side of sides) await topRate(side);
    const [ourRate, theirRate] = await inTurns(sides, topRate);
    const [ourMs, theirMs] = await inTurns(sides, (side) => watchDelayMs(side, theirRate / 2));
    return [
      { name: "write-ratio", value: ourRate / theirRate, unit: "x", peer: `kube-apiserver: ${theirRate.toFixed(0)}/s` },
      { name: "writes-per-s", value: ourRate, unit: "/s", peer: "" },
      { name: "watch-ratio", value: ourMs / theirMs, unit: "x", peer: `kube-apiserver: ${theirMs.toFixed(1)} ms` },
      { name: "watch-p99-ms", value: ourMs, unit: "ms", peer: "" },
    ];
  } finally {
    await Promise.all(sides.map((side) => side.stop()));
  }
}
