// An hour in which clusters, agents and watches come and go. BENCH_MINUTES sets how long, and must be 40 or more.
import { withDeadline } from "../../libs/base/waiting.js";
import { Cloud, clusterOf } from "../support/cloud.js";
import { SERVICES, ThreeServices } from "../support/three-services.js";
import { median, openFiles, residentKb, result } from "./measures.js";

const MINUTES = Number(process.env.BENCH_MINUTES ?? 60);
const TURN_MS = 5_000;
const CLUSTERS = 10;
/** The change log is trimmed every 5 minutes, to the last 15. */
const FULL_AFTER_MINUTES = 20;

async function takeTurn(oakum, cloud, turn) {
  await oakum.apply(clusterOf(`c${turn}`, 2));
  if (turn >= 3) await oakum.apply(clusterOf(`c${turn - 3}`, 3));
  const oldest = { kind: "Cluster", project: "", name: `c${turn - CLUSTERS}`, uid: "" };
  if (turn >= CLUSTERS) await oakum.api.delete({ resource: oldest, dryRun: false });
  if (turn % 24 === 23) await cloud.restartAgents();
  const request = { kinds: ["Machine", "Host"], watch: { project: "", labelSelector: "", resumeToken: "" } };
  await withDeadline(new AbortController().signal, TURN_MS, async (signal) => {
    for await (const _ of oakum.api.watchResources(request, signal));
  });
}

async function sample({ servers, sql }) {
  const [{ rows, bytes }] = await sql`
    select count(*) as rows, pg_total_relation_size('oakum.changes') as bytes from oakum.changes`;
  const each = (what, read) => SERVICES.map((name) => [`${what} of ${name}`, read(servers[name].pid)]);
  const log = { "change log rows": Number(rows), "change log kB": bytes / 1024 };
  return { ...Object.fromEntries([...each("memory kB", residentKb), ...each("open files", openFiles)]), ...log };
}

export async function churnBench() {
  const oakum = new ThreeServices();
  const cloud = new Cloud();
  const samples = [];
  try {
    await Promise.all([oakum.start(), cloud.start()]);
    await oakum.converge(cloud.manifest());
    const startedAtMs = performance.now();
    for (let turn = 0, minute = 0; minute < MINUTES; turn++) {
      await takeTurn(oakum, cloud, turn);
      minute = (performance.now() - startedAtMs) / 60_000;
      samples.push({ minute, figures: await sample(oakum) });
      if (turn % 60 === 59) console.error(`minute ${minute.toFixed(0)}: ${JSON.stringify(samples.at(-1).figures)}`);
    }
  } finally {
    await oakum.stop().finally(() => cloud.stop());
  }

  const during = (from, name) =>
    median(samples.flatMap(({ minute, figures }) => (minute >= from && minute < from + 10 ? figures[name] : [])));
  const growthOf = (what) => {
    const [[name, early, late]] = Object.keys(samples[0].figures)
      .filter((each) => each.startsWith(what))
      .map((each) => [each, during(FULL_AFTER_MINUTES, each), during(MINUTES - 10, each)])
      .sort((a, b) => b[2] / b[1] - a[2] / a[1]);
    return result(`churn-${what.replace(" ", "-")}`, late / early, "x", `most of all ${name}: ${early}, then ${late}`);
  };
  return [...["memory", "open files", "change log"].map(growthOf), result("churn-machines", cloud.made, "machines")];
}
