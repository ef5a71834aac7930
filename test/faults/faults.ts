// Each fault is made on real processes, lasts a while, and is then taken away.
import { readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../libs/base/waiting.js";
import { eventually } from "../support/basics.js";
import { SERVICES } from "../support/three-services.js";

const PAST_THE_LEASE_MS = 17_000;

const briefly = (dice) => sleep(200 + dice.below(1_500));
const childrenOf = (pid) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g).map(Number);

/** One of Postgres's processes may end by itself at any time. */
function signalAll(pids, signal) {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }
}

async function endPostgres(oakum, end) {
  const pid = oakum.postgresPid;
  end(pid);
  await eventually(async () => {
    if (oakum.postgresPid === pid) throw new Error("Postgres has not been started again");
    await oakum.sql`select 1`;
  }, 60_000);
}

const ofService = (service) => ({
  async [`kill -9 of ${service}`]({ oakum, dice }) {
    await oakum.servers[service].stop("SIGKILL");
    await briefly(dice);
    await oakum.serve(service);
  },
  async [`SIGSTOP of ${service}`]({ oakum, dice }) {
    process.kill(oakum.servers[service].pid, "SIGSTOP");
    await (dice.oneIn(8) ? sleep(PAST_THE_LEASE_MS) : briefly(dice));
    process.kill(oakum.servers[service].pid, "SIGCONT");
  },
});

export const FAULTS = {
  ...Object.assign({}, ...SERVICES.map(ofService)),

  "Postgres restarted": ({ oakum }) => endPostgres(oakum, (pid) => signalAll([pid], "SIGINT")),
  "Postgres killed": ({ oakum }) => endPostgres(oakum, (pid) => signalAll([pid, ...childrenOf(pid)], "SIGKILL")),

  async "a full disk"({ oakum, dice, disk }) {
    const ballast = join(disk, "ballast");
    try {
      const { bfree, bsize } = statfsSync(disk);
      writeFileSync(ballast, Buffer.alloc(bfree * bsize + 2 ** 20));
    } catch (error) {
      if (error.code !== "ENOSPC") throw error;
    }
    await sleep(1_000);
    await briefly(dice);
    rmSync(ballast);
    await eventually(() => oakum.sql`select 1`, 60_000);
  },

  // It stays so through the faults that follow.
  async "a watcher that stops reading"({ clients }) {
    clients.stalled.add("stalling");
    setTimeout(() => clients.stalled.clear(), 10_000).unref();
  },

  "every agent reconnecting at once": ({ cloud }) => cloud.restartAgents(),
};
