// Each fault is made on real processes, lasts a while, and is then taken away. Those of Postgres are in databases.ts.
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../libs/base/waiting.js";
import { SERVICES } from "../support/three-services.js";

const PAST_THE_LEASE_MS = 17_000;

const briefly = (dice) => sleep(200 + dice.below(1_500));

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

  async "a full disk"({ database, dice, disk }) {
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
    await database.recover();
  },

  // It stays so through the faults that follow.
  async "a watcher that stops reading"({ clients }) {
    clients.stalled.add("stalling");
    setTimeout(() => clients.stalled.clear(), 10_000).unref();
  },

  "every agent reconnecting at once": ({ cloud }) => cloud.restartAgents(),
};
