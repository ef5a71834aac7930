// Every message between two processes takes time. While there are faults, it can also be late, lost or doubled.
import { status } from "@grpc/grpc-js";
import { ApiError } from "../../../libs/rpc/errors.js";

const unreachable = ({ name }) => new ApiError(status.UNAVAILABLE, "", `cannot reach ${name}`);

export class Network {
  hasFaults = false;

  constructor(scheduler, dice) {
    this.scheduler = scheduler;
    this.dice = dice;
  }

  /** Whether a fault strikes now. None does once the faults have stopped. */
  oneIn = (times) => this.hasFaults && this.dice.oneIn(times);

  lagMs() {
    if (this.oneIn(300)) return 1 + this.dice.below(20_000);
    if (this.oneIn(20)) return 1 + this.dice.below(1_000);
    return 1 + this.dice.below(5);
  }

  isCutOff = ({ alive, cutOffUntilMs }) => !alive || cutOffUntilMs > this.scheduler.nowMs;
  send = (to, act) => this.scheduler.after(this.lagMs(), to, act);

  /** Runs `work` as the process `to`. A request that has left arrives even if its sender has died. */
  call(to, work, { mayRepeat = false } = {}) {
    const from = this.scheduler.current;
    return new Promise((resolve, reject) => {
      const fail = () => this.send(from, () => reject(unreachable(to)));
      if (this.isCutOff(from) || this.isCutOff(to) || this.oneIn(200)) return fail();
      const reply = (settle) => (value) => {
        to.onDeath.delete(fail);
        if (this.isCutOff(from) || this.oneIn(200)) fail();
        else this.send(from, () => settle(value));
      };
      to.onDeath.add(fail);
      this.send(to, () => work().then(reply(resolve), reply(reject)));
      if (mayRepeat && this.oneIn(30)) this.send(to, () => work().catch(() => {}));
    });
  }

  /** Returns one direction of a stream. Its messages arrive in order, until it is closed. */
  pipe(to) {
    const arrived = [];
    let lastAtMs = 0;
    let wake = () => {};
    const send = (message) => {
      lastAtMs = Math.max(lastAtMs, this.scheduler.nowMs + this.lagMs());
      this.scheduler.after(lastAtMs - this.scheduler.nowMs, to, () => {
        arrived.push(message);
        wake();
      });
    };
    async function* read() {
      for (;;) {
        if (arrived.length === 0) await new Promise((resolve) => (wake = resolve));
        if (arrived[0] === undefined) return;
        yield arrived.shift();
      }
    }
    return { send, close: () => send(undefined), messages: read() };
  }
}
