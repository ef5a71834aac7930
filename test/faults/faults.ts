// Each fault is made on real processes, lasts a while, and is then taken away. Those of Postgres are in databases.ts.
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sleep } from "../../libs/base/waiting.js";
import { SERVICES } from "../support/three-services.js";

/** A pause that outlasts a service's lease. */
const PAST_THE_LEASE_MS = 17_000;

const randomPause = (dice) => sleep(200 + dice.below(1_500));

const faultsOfService = (service) => ({
  async [`kill -9 of ${service}`]({ oakum, dice }) {
    await oakum.servers[service].stop("SIGKILL");
    await randomPause(dice);
    await oakum.serve(service);
  },
  async [`SIGSTOP of ${service}`]({ oakum, dice }) {
    process.kill(oakum.servers[service].pid, "SIGSTOP");
    await (dice.oneIn(8) ? sleep(PAST_THE_LEASE_MS) : randomPause(dice));
    process.kill(oakum.servers[service].pid, "SIGCONT");
  },
});

export const FAULTS = {
  ...Object.assign({}, ...SERVICES.map(faultsOfService)),

  async "a full disk"({ database, dice, disk }) {
    const ballast = join(disk, "ballast");
    try {
      const { bfree, bsize } = statfsSync(disk);
      writeFileSync(ballast, Buffer.alloc(bfree * bsize + 2 ** 20));
    } catch (error) {
      if (error.code !== "ENOSPC") throw error;
    }

    // The disk stays full for at least a second, so that the writers run into it.
    await sleep(1_000);
    await randomPause(dice);
    rmSync(ballast);
    await database.recover();
  },

  // The watcher stays stalled for ten seconds, and so through the faults that follow.
  async "a watcher that stops reading"({ clients }) {
    clients.stalled.add("stalling");
    setTimeout(() => clients.stalled.clear(), 10_000).unref();
  },

  "every agent reconnecting at once": ({ cloud }) => cloud.restartAgents(),
};
