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
const WINDOW_MINUTES = 10;

/**
 * Creates one cluster, grows one and deletes one, and then watches for the rest of the turn. Every 24th turn restarts
 * the agents.
 */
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
  const perService = (what, read) =>
    Object.fromEntries(SERVICES.map((name) => [`${what} of ${name}`, read(servers[name].pid)]));
  return {
    ...perService("memory kB", residentKb),
    ...perService("open files", openFiles),
    "change log rows": Number(rows),
    "change log kB": bytes / 1024,
  };
}

/** Returns the median of a figure over the ten minutes from `fromMinute` on. */
function medianFrom(samples, name, fromMinute) {
  const inWindow = samples.filter(({ minute }) => minute >= fromMinute && minute < fromMinute + WINDOW_MINUTES);
  return median(inWindow.map(({ figures }) => figures[name]));
}

/** Of the figures whose names start with `what`, reports the one that has grown most since the change log filled up. */
function largestGrowth(samples, what) {
  const names = Object.keys(samples[0].figures).filter((name) => name.startsWith(what));
  const growths = names.map((name) => ({
    name,
    early: medianFrom(samples, name, FULL_AFTER_MINUTES),
    late: medianFrom(samples, name, MINUTES - WINDOW_MINUTES),
  }));
  const [{ name, early, late }] = growths.sort((a, b) => b.late / b.early - a.late / a.early);
  return result(`churn-${what.replace(" ", "-")}`, late / early, "x", `most of all ${name}: ${early}, then ${late}`);
}

export async function churnBench() {
  const oakum = new ThreeServices();
  const cloud = new Cloud();
  const samples = [];
  try {
    await Promise.all([oakum.start(), cloud.start()]);
    await oakum.converge(cloud.manifest());
    const startedAtMs = performance.now();
    let minute = 0;
    for (let turn = 0; minute < MINUTES; turn++) {
      await takeTurn(oakum, cloud, turn);
      minute = (performance.now() - startedAtMs) / 60_000;
      samples.push({ minute, figures: await sample(oakum) });
      if (turn % 60 === 59) console.error(`minute ${minute.toFixed(0)}: ${JSON.stringify(samples.at(-1).figures)}`);
    }
  } finally {
    await oakum.stop().finally(() => cloud.stop());
  }

  return [
    ...["memory", "open files", "change log"].map((what) => largestGrowth(samples, what)),
    result("churn-machines", cloud.made, "machines"),
  ];
}
