// Writes and watches through the API, beside kube-apiserver. Neither side runs a controller for what is written.
import { connect } from "node:http2";
import { Outcome, SystemServiceService } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import { eventually } from "../support/eventually.js";
import { ThreeServices } from "../support/three-services.js";
import { ApiServer } from "./api-server.js";
import { median, percentile, result, runConcurrently } from "./measures.js";

const WRITERS = 64;
const GRPC_HEADER_BYTES = 5;
const ROUND_MS = 6_000;
const PATH = "/etc/motd";
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);

/** Oakum, with the peer's interface. */
export class OakumServer extends ThreeServices {
  name = "oakum";

  async start() {
    await super.start(["topology"]);
    const { ca, certificate: cert, key } = this.credentials;
    this.session = connect(`https://${this.addresses.topology}`, { ca, cert, key }).on("error", () => {});
  }

  /**
   * Writes over bare HTTP/2, as for the peer. The writers share the cores, of which a gRPC library would take a
   * third.
   */
  put(name, content) {
    const { path, requestSerialize, responseDeserialize } = SystemServiceService.apply;
    const resource = kinds.hostProfile.complete({ metadata: { name }, spec: { files: { [PATH]: { content } } } });
    const resources = [toResource({ kind: kinds.hostProfile, resource })];
    const frame = Buffer.concat([
      Buffer.alloc(GRPC_HEADER_BYTES),
      requestSerialize({ resources, matchGenerations: false }),
    ]);
    frame.writeUInt32BE(frame.length - GRPC_HEADER_BYTES, 1);
    return new Promise((resolve, reject) => {
      const chunks = [];
      this.session
        .request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" })
        .on("data", (chunk) => chunks.push(chunk))
        .on("error", reject)
        .on("end", () => {
          const [reply] = responseDeserialize(Buffer.concat(chunks).subarray(GRPC_HEADER_BYTES)).results;
          if (reply && reply.outcome !== Outcome.UNCHANGED) resolve();
          else reject(new Error(`the write of ${name} was not stored`));
        })
        .end(frame);
    });
  }

  async watch(onWrite, signal) {
    const request = { kinds: ["HostProfile"], watch: { project: "", labelSelector: "", resumeToken: "" } };
    for await (const { changed } of this.connect().watchResources(request, signal)) {
      for (const { kind } of changed) onWrite(kind.value.spec.files[PATH].content);
    }
  }
}

/** Returns a text of 1,000 characters that holds the current time. */
const timestampedText = () => String(performance.now()).padEnd(1_000, " ");

/** Resolves to the writes per second that a side sustains for one round. */
async function topRate(side) {
  const startedAtMs = performance.now();
  let count = 0;
  await runConcurrently(WRITERS, WRITERS, async (writer) => {
    for (; performance.now() - startedAtMs < ROUND_MS; count++) await side.put(`w${writer}`, timestampedText());
  });
  return count / ((performance.now() - startedAtMs) / 1_000);
}

/** Writes go out on a schedule, and not when the last is answered, so that a stall counts for all that it delays. */
async function watchDelayMs(side, perSecond) {
  const watching = stopper();
  const delays = [];
  const count = Math.floor((perSecond * ROUND_MS) / 1_000);
  const startAtMs = performance.now() + 500;
  const watch = side.watch((text) => {
    const sentAtMs = Number(text);
    if (sentAtMs >= startAtMs) delays.push(performance.now() - sentAtMs);
  }, watching.signal);
  await sleep(510);

  // The writes to one name must not overtake each other, so each is chained to the one before.
  const lastWrites = new Map();
  for (let sent = 0; sent < count; sent++) {
    const earlyMs = startAtMs + 10 + (sent * 1_000) / perSecond - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    const name = `w${sent % WRITERS}`;
    const text = timestampedText();
    lastWrites.set(
      name,
      (lastWrites.get(name) ?? Promise.resolve()).then(() => side.put(name, text)),
    );
  }

  await Promise.all(lastWrites.values());
  await eventually(() => {
    if (delays.length !== count) throw new Error(`${side.name}'s watcher saw ${delays.length} of ${count} writes`);
  });
  watching.abort();
  await watch;
  return percentile(delays, 0.99);
}

/** Measures the sides in turn for several rounds, and resolves to the median of each. */
async function inTurns(sides, measure) {
  const figures = sides.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, side] of sides.entries()) figures[index].push(await measure(side));
  }
  for (const [index, { name }] of sides.entries())
    console.error(`${name}: ${figures[index].map((each) => each.toFixed(1))}`);
  return figures.map(median);
}

export async function writesBench() {
  const sides = [new OakumServer(), new ApiServer()];
  try {
    await Promise.all([sides[0].start(), sides[1].start()]);
    for (const side of sides) await topRate(side);
    const [oakumRate, peerRate] = await inTurns(sides, topRate);
    const [oakumMs, peerMs] = await inTurns(sides, (side) => watchDelayMs(side, peerRate / 2));
    return [
      result("write-ratio", oakumRate / peerRate, "x", `kube-apiserver: ${peerRate.toFixed(0)}/s`),
      result("writes-per-s", oakumRate, "/s"),
      result("watch-ratio", oakumMs / peerMs, "x", `kube-apiserver: ${peerMs.toFixed(1)} ms`),
      result("watch-p99-ms", oakumMs, "ms"),
    ];
  } finally {
    await Promise.all(sides.map((side) => side.stop()));
  }
}
